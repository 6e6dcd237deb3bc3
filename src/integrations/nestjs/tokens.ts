import { Inject } from '@nestjs/common';

// The ESM and the CommonJS build share these symbols. Nest prints a token that it cannot resolve, so each description
// names the remedy.

/** The token under which `Once` is provided, for a factory's `inject` and for `overrideProvider`. */
export const ONCE: symbol = Symbol.for('Once: import OncewardModule.forRoot() in the root module');
export const HOST: symbol = Symbol.for('Onceward: import OncewardModule.forRoot() in the root module');
export const OPTIONS: symbol = Symbol.for('onceward.nestjs.options');

/** Injects the app's `Once`. It can be used from `onModuleInit` on. */
export function InjectOnce(): PropertyDecorator & ParameterDecorator {
  return Inject(ONCE);
}
