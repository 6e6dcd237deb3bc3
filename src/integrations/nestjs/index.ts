export type { IdempotencyOptions } from '../middleware/options.js';
export type { RouteContext } from '../middleware/route-transaction.js';
export { OnceCommands } from './commands.js';
export { OncewardExceptionFilter } from './exception-filter.js';
export { appOf, openInKit } from './host.js';
export { Idempotent, transactionOf } from './idempotent.js';
export { OncewardModule } from './module.js';
export type { OncewardModuleAsyncOptions, OncewardModuleOptions } from './options.js';
export { InjectOnce, ONCE } from './tokens.js';
