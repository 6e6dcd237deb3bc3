import type { INestApplicationContext } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { type App, defineApp } from '../../define/app.js';
import type { Once, Worker } from '../../define/once.js';
import { SetupError } from '../../request/errors.js';
import { connect } from '../../runtime/connect.js';
import { findCommands } from './commands.js';
import { injectedOnce } from './injected-once.js';
import type { OncewardModuleOptions } from './options.js';
import { HOST } from './tokens.js';

type State =
  | { kind: 'unconnected' }
  | { kind: 'connected'; once: Once; worker?: Worker }
  /** The testing kit migrates, runs the worker and closes the connection. */
  | { kind: 'in-kit'; once: Once };

/** Holds the app and its connection for one Nest application. */
export class OncewardHost {
  readonly once: Once = injectedOnce(
    () => this.connection(),
    (name) => this.app().commands.has(name),
  );
  private state: State = { kind: 'unconnected' };
  private defined: App | undefined;

  constructor(
    private readonly options: OncewardModuleOptions,
    private readonly modules: ModulesContainer,
  ) {}

  app(): App {
    const { app } = this.options;
    this.defined ??= defineApp({ ...app, commands: findCommands(this.modules, app.commands ?? []) });
    return this.defined;
  }

  async open(): Promise<void> {
    if (this.state.kind !== 'unconnected') return;
    const once = await connect(this.app(), this.options.connect);
    this.state = { kind: 'connected', once };
    if (this.options.migrate) await this.closeOnFailure(() => once.migrate());
  }

  async start(): Promise<void> {
    const { state } = this;
    if (state.kind !== 'connected') return;
    const { admin = false, worker = true } = this.options;
    await this.closeOnFailure(async () => {
      // The port comes before the worker, so that a process that cannot have it takes no work.
      if (admin) await state.once.serveAdmin(admin === true ? {} : admin);
      if (worker) state.worker = await state.once.work(worker === true ? {} : worker);
    });
  }

  async drain(): Promise<void> {
    if (this.state.kind === 'connected') await this.state.worker?.stop();
  }

  async close(): Promise<void> {
    if (this.state.kind === 'connected') await this.state.once.close();
  }

  async openInKit<Opened extends { once: Once }>(open: (app: App) => Promise<Opened>): Promise<Opened> {
    if (this.state.kind === 'connected') {
      throw new SetupError('This Nest application has connected to its own database. Call openInKit before init().');
    }
    const opened = await open(this.app());
    this.state = { kind: 'in-kit', once: opened.once };
    return opened;
  }

  private connection(): Once {
    if (this.state.kind !== 'unconnected') return this.state.once;
    throw new SetupError(
      'Once was used before Nest had initialised OncewardModule. Use it in onModuleInit or later, and not in a ' +
        'constructor or a factory. In a test, first await init() or openInKit().',
    );
  }

  /** Nest runs no shutdown hook after a failed start, and open connections would keep the process alive. */
  private async closeOnFailure(step: () => Promise<void>): Promise<void> {
    try {
      await step();
    } catch (error) {
      await this.close();
      throw error;
    }
  }
}

type Nest = Pick<INestApplicationContext, 'get'>;

/** Gives the app of a Nest application, with its providers' commands, for the `onceward` command. It starts nothing. */
export async function appOf(nest: Nest | Promise<Nest>): Promise<App> {
  return (await nest).get<OncewardHost>(HOST, { strict: false }).app();
}

/**
 * Opens a Nest application's commands in the testing kit, or in a run of `crashTest`, and makes the injected `Once`
 * use that. Call it before `init()`, and then again for each test or run.
 */
export async function openInKit<Opened extends { once: Once }>(
  nest: Nest,
  kit: { open(app: App): Promise<Opened> },
): Promise<Opened> {
  return nest.get<OncewardHost>(HOST, { strict: false }).openInKit((app) => kit.open(app));
}
