import type { FactoryProvider, ModuleMetadata } from '@nestjs/common';
import type { AppOptions } from '../../define/app.js';
import type { Command } from '../../define/definition.js';
import type { ServeAdminOptions, WorkOptions } from '../../define/once.js';
import { SetupError } from '../../request/errors.js';
import type { ConnectOptions } from '../../runtime/adapters.js';

export interface OncewardModuleOptions {
  /** What `defineApp` takes. The commands of every `@OnceCommands()` provider are added to its `commands`. */
  app: AppOptions<Command>;
  /** What `connect` takes. By default, the settings come from the environment. */
  connect?: ConnectOptions | undefined;
  /** Whether to migrate at the start, before any other `onModuleInit`. Default `false`. */
  migrate?: boolean | undefined;
  /** Whether this process runs a worker, or that worker's options. Default `true`. */
  worker?: boolean | WorkOptions | undefined;
  /** Whether this process serves the admin port, or that port's options. Default `false`. */
  admin?: boolean | ServeAdminOptions | undefined;
}

export interface OncewardModuleAsyncOptions
  extends Pick<ModuleMetadata, 'imports'>,
    Pick<FactoryProvider<OncewardModuleOptions>, 'useFactory' | 'inject'> {}

const KNOWN = ['app', 'connect', 'migrate', 'worker', 'admin'];

export function checkOptions(options: OncewardModuleOptions): OncewardModuleOptions {
  if (typeof options?.app?.name !== 'string') {
    throw new SetupError("OncewardModule needs the options of defineApp under app, as in { app: { name: 'shop' } }.");
  }
  // A misplaced `database` would otherwise be ignored, and the app would use the one in the environment.
  const unknown = Object.keys(options).find((name) => !KNOWN.includes(name));
  if (unknown) {
    throw new SetupError(
      `OncewardModule has no option ${unknown}. Put the options of defineApp under app, and those of connect under connect.`,
    );
  }
  for (const name of ['migrate', 'worker', 'admin'] as const) {
    // The text 'false', straight from the environment, would otherwise count as true.
    if (typeof options[name] === 'string') {
      throw new SetupError(`The option ${name} of OncewardModule was given text. Pass true or false.`);
    }
  }
  return options;
}
