import { type DynamicModule, Inject, Module, type Type } from '@nestjs/common';
import { HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { SetupError } from '../../request/errors.js';
import { OncewardHost } from './host.js';
import { checkIdempotentPlaces } from './idempotent.js';
import { checkOptions, type OncewardModuleAsyncOptions, type OncewardModuleOptions } from './options.js';
import { prepareAdapter } from './platforms.js';
import { HOST, ONCE, OPTIONS } from './tokens.js';

/**
 * Nest starts modules from the greatest distance to the least, and stops them in the opposite order. It has no other
 * way to order hooks, and by itself it would drain the worker after the app's providers had been destroyed.
 */
function setDistance(modules: ModulesContainer, type: Type, distance: number): void {
  for (const module of modules.values()) if (module.metatype === type) module.distance = distance;
}

/** Starts the worker after every other module's hooks, and drains it before any of them. */
class OncewardWorkerModule {
  constructor(
    private readonly host: OncewardHost,
    modules: ModulesContainer,
  ) {
    setDistance(modules, OncewardWorkerModule, -1);
  }

  onApplicationBootstrap(): Promise<void> {
    return this.host.start();
  }

  onModuleDestroy(): Promise<void> {
    return this.host.drain();
  }
}
Module({})(OncewardWorkerModule);
Inject(HOST)(OncewardWorkerModule, undefined, 0);
Inject(ModulesContainer)(OncewardWorkerModule, undefined, 1);

/** Connects before every other module's hooks, and closes after all of them. */
class OncewardConnectionModule {
  constructor(
    private readonly host: OncewardHost,
    private readonly modules: ModulesContainer,
    private readonly adapterHost: HttpAdapterHost,
  ) {
    setDistance(modules, OncewardConnectionModule, Number.POSITIVE_INFINITY);
  }

  async onModuleInit(): Promise<void> {
    checkIdempotentPlaces(this.modules);
    prepareAdapter(this.adapterHost.httpAdapter);
    await this.host.open();
  }

  onApplicationShutdown(): Promise<void> {
    return this.host.close();
  }
}
Module({})(OncewardConnectionModule);
Inject(HOST)(OncewardConnectionModule, undefined, 0);
Inject(ModulesContainer)(OncewardConnectionModule, undefined, 1);
Inject(HttpAdapterHost)(OncewardConnectionModule, undefined, 2);

function makeHost(options: OncewardModuleOptions, modules: ModulesContainer): OncewardHost {
  if ([...modules.values()].filter((module) => module.providers.has(OPTIONS)).length > 1) {
    throw new SetupError('OncewardModule is imported twice. It is global, so import it only in the root module.');
  }
  return new OncewardHost(checkOptions(options), modules);
}

/** Provides `Once` to every module, and runs the commands of the app's providers. Import it in the root module. */
// biome-ignore lint/complexity/noStaticOnlyClass: Nest knows a module by its class.
export class OncewardModule {
  static forRoot(options: OncewardModuleOptions): DynamicModule {
    return OncewardModule.forRootAsync({ useFactory: () => options });
  }

  static forRootAsync({ imports = [], inject = [], useFactory }: OncewardModuleAsyncOptions): DynamicModule {
    if (typeof useFactory !== 'function') {
      throw new SetupError('OncewardModule.forRootAsync needs useFactory, a function that gives the options.');
    }
    return {
      module: OncewardModule,
      global: true,
      imports: [...imports, OncewardConnectionModule, OncewardWorkerModule],
      providers: [
        { provide: OPTIONS, inject, useFactory },
        { provide: HOST, inject: [OPTIONS, ModulesContainer], useFactory: makeHost },
        { provide: ONCE, inject: [HOST], useFactory: (host: OncewardHost) => host.once },
      ],
      exports: [HOST, ONCE],
    };
  }
}
Module({})(OncewardModule);
