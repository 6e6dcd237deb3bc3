import type { UserDatabase, UserHandle } from '../adapters/drizzle/user-database.js';
import { joinable } from '../adapters/joining/join-target.js';
import type { Queryable } from '../adapters/postgres/driver.js';
import type { Postgres } from '../adapters/postgres/postgres.js';
import type { UserSession } from '../adapters/postgres/user-session.js';
import type { Resolution, ResolveOptions } from '../define/admin.js';
import type { App } from '../define/app.js';
import type { TransactionContext } from '../define/command.js';
import type { Command } from '../define/definition.js';
import type { SendSignal, SignalOptions, SignalReceipt } from '../define/signals.js';
import type { Emit } from '../define/sinks.js';
import { Emitter } from '../events/emit.js';
import type { Clock } from '../flow/clock.js';
import { presentAfter } from '../flow/clock.js';
import { unlessAborted } from '../flow/deadline.js';
import { reportIfUnhandled } from '../flow/stray-rejections.js';
import type { Identity, Line } from '../request/identity.js';
import { checkKnownId, checkScope } from '../request/identity.js';
import type { NewRequest, PendingRequest } from '../request/stored.js';
import type { Contribution } from '../settle/change.js';
import { terminateBackend } from '../settle/lines-sql.js';
import type { LineTransaction } from '../settle/settler.js';
import type { ChildRequest } from './child-request.js';
import { childRequestOf } from './child-request.js';
import { RunningActions } from './running-actions.js';
import { Savepoints } from './savepoints.js';

/** What a context lets the user's code do to other requests. The stages that own these actions provide them. */
export interface ContextActions {
  /** Records a child that its parent does not wait for. It gives `undefined` if the same request was recorded before. */
  recordChild(
    transaction: Queryable,
    parent: PendingRequest,
    name: string,
    child: ChildRequest,
  ): Promise<NewRequest | undefined>;
  sendSignal(
    transaction: Queryable,
    workflow: Command,
    name: string,
    value: unknown,
    options: SignalOptions,
  ): Promise<SignalReceipt>;
  resolveCall(transaction: Queryable, identity: Identity, options: ResolveOptions): Promise<Resolution>;
}

/** What the user's code returned, and what it added to the transaction on the way. */
export interface CodeResult<Value> extends Pick<Contribution, 'events' | 'children' | 'signalled'> {
  value: Value;
}

/** Runs a handler, a step or a guard inside an open transaction, with a context that cannot outlive it. */
export class TransactionContexts {
  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly userDatabase: UserDatabase,
    private readonly actions: ContextActions,
    private readonly clock: Clock,
  ) {}

  async run<Value>(
    transaction: LineTransaction,
    request: PendingRequest,
    controller: AbortController,
    work: (context: TransactionContext) => Value | Promise<Value>,
  ): Promise<CodeResult<Value>> {
    const { session } = transaction;
    const { signal } = controller;
    const emitter = new Emitter(this.app, request);
    const children: NewRequest[] = [];
    let signalled = false;
    const savepoints = new Savepoints(() => {
      const [eventCount, childCount] = [emitter.count, children.length];
      return () => {
        emitter.truncate(eventCount);
        children.splice(childCount);
      };
    });
    const runCode = async ({ tx, client, session: user }: UserHandle): Promise<Value> => {
      if (this.app.onTransaction) {
        await this.app.onTransaction({ client, scope: request.scope });
        await user.idle();
        // The transaction may have been given up meanwhile, and then `work` must not begin.
        signal.throwIfAborted();
      }
      const actions = new RunningActions(user);
      const submit = this.submitIn(actions, request, children);
      const resolve = this.resolveIn(actions, request);
      const sendSignal: SendSignal = (workflow, name, value, options) =>
        actions.run(`sendSignal("${name}")`, (own) => {
          signalled = true;
          return this.actions.sendSignal(own, workflow, name, value, {
            ...options,
            scope: options?.scope ?? request.scope,
          });
        });
      const now = presentAfter(this.clock, request);
      const context = { tx, client, now, submit, resolve, sendSignal, emit: this.emitIn(emitter, user) };
      this.clock.watch?.(context);
      const value = await work(context);
      actions.close();
      await user.idle();
      return value;
    };
    session.connection.onLost = (error) => controller.abort(error);
    try {
      const options = { onSavepoint: savepoints.apply, isShared: transaction.isShared };
      const value = await this.userDatabase.withHandle(session, options, (handle) =>
        unlessAborted(signal, () => joinable(handle.session, this.postgres, () => runCode(handle))),
      );
      return { value, events: emitter.close(), children, signalled };
    } catch (error) {
      emitter.close();
      if (signal.aborted) await this.endRunningStatement(transaction, request.line);
      throw error;
    }
  }

  private emitIn(emitter: Emitter, user: UserSession): Emit {
    return (type, data) => {
      try {
        emitter.emit(type, data);
        user.noteEvent(emitter.keepLatest());
      } catch (error) {
        reportIfUnhandled(error, () => this.userDatabase.reportUnhandled(error));
        throw error;
      }
    };
  }

  private submitIn(
    running: RunningActions,
    parent: PendingRequest,
    children: NewRequest[],
  ): TransactionContext['submit'] {
    return (name, command, input, options = {}) =>
      running.run(`submit("${name}")`, async (transaction) => {
        const wanted = childRequestOf(parent, name, command, input, options);
        const child = await this.actions.recordChild(transaction, parent, name, wanted);
        if (child) children.push(child);
        return { requestId: wanted.identity.requestId };
      });
  }

  private resolveIn(running: RunningActions, caller: PendingRequest): TransactionContext['resolve'] {
    return (requestId, options) =>
      running.run('resolve()', (transaction) => {
        const identity = {
          requestId: checkKnownId(requestId),
          scope: checkScope(options.scope ?? caller.scope, false),
        };
        return this.actions.resolveCall(transaction, identity, { actor: `request ${caller.requestId}`, ...options });
      });
  }

  /** A ROLLBACK would queue behind a statement that is still running, so the connection and its backend are ended. */
  private async endRunningStatement({ session, backendPid }: LineTransaction, line: Line): Promise<void> {
    if (!session.busy || session.connection.lost || this.postgres.driver.embedded) return;
    session.abandon();
    if (backendPid !== undefined) await terminateBackend(this.postgres, backendPid, line).catch(() => undefined);
  }
}
