import type { App } from '../app/app.js';
import type { TransactionContext } from '../app/command.js';
import { TimeoutError, unlessAborted } from '../flow/deadline.js';
import type { Publisher } from '../intake/publisher.js';
import { registerIn } from '../intake/record.js';
import { accept, submissionFor } from '../intake/submit.js';
import { evict, type PendingRequest } from '../postgres/lines.js';
import type { Postgres } from '../postgres/postgres.js';
import type { UserAccess } from '../postgres/user-access.js';
import { childId } from '../request/identity.js';
import type { Turn } from './settle.js';

/** The worker is stopping and can wait no longer. It uses no attempt. */
export class Stopped extends Error {
  override readonly name = 'Stopped';
}

/** Runs the user's code: with a timeout, with a signal, and with a transaction that it cannot outlive. */
export class UserCode {
  private readonly running = new Set<AbortController>();

  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly access: UserAccess,
    private readonly publisher: Publisher,
  ) {}

  /** Stops waiting for `work` as soon as its controller aborts. */
  async timed<Value>(timeoutMs: number, work: (controller: AbortController) => Promise<Value>): Promise<Value> {
    const controller = new AbortController();
    const timeOut = (): void => controller.abort(new TimeoutError(`It took longer than its ${timeoutMs} ms.`));
    const timer = setTimeout(timeOut, timeoutMs);
    this.running.add(controller);
    try {
      return await work(controller);
    } finally {
      clearTimeout(timer);
      this.running.delete(controller);
    }
  }

  async inTurn<Value>(
    turn: Turn,
    request: PendingRequest,
    controller: AbortController,
    work: (context: TransactionContext) => Value | Promise<Value>,
  ): Promise<Value> {
    const { session } = turn;
    const { signal } = controller;
    session.link.onLost = (error) => controller.abort(error);
    try {
      return await this.access.lend(session, ({ tx, client }) => {
        const submit: TransactionContext['submit'] = async (name, command, input, { runAt } = {}) => {
          const identity = { scope: request.scope, requestId: childId(request.requestId, name) };
          const submission = submissionFor(this.app, identity, command, input, runAt);
          await accept(this.app, registerIn(client, this.app.name), submission, {
            dueInMs: this.publisher.dueInMs,
            publish: (child) => turn.children.push(child),
          });
          return { requestId: identity.requestId };
        };
        return unlessAborted(signal, () => work({ tx, client, submit }));
      });
    } catch (error) {
      // A ROLLBACK would queue behind the statement that is still running.
      if (signal.aborted && session.busy && !session.link.lost && !this.postgres.driver.embedded) {
        session.abandon();
        await evict(this.postgres, turn.backendPid, request.line).catch(() => undefined);
      }
      throw error;
    }
  }

  stopAll(): void {
    for (const controller of this.running) controller.abort(new Stopped('The worker is stopping.'));
  }
}
