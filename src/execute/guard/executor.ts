import { unjoined } from '../../adapters/joining/join-target.js';
import { TransactionEnded } from '../../adapters/postgres/faults.js';
import { retryInterrupted } from '../../adapters/postgres/retry.js';
import type { App } from '../../define/app.js';
import type { TransactionContext } from '../../define/command.js';
import type { GuardContext, GuardOptions } from '../../define/guard.js';
import { isInDoubt, isRejection } from '../../define/outcomes.js';
import type { Clock } from '../../flow/clock.js';
import { presentAfter } from '../../flow/clock.js';
import type { ConnectionLimit } from '../../flow/connection-limit.js';
import { abortWith, TimeoutError } from '../../flow/deadline.js';
import type { GuardClaim, PendingRequest } from '../../request/stored.js';
import type { Change, Finish } from '../../settle/change.js';
import { failureOf, park, rejected, reschedule, succeed } from '../../settle/rules.js';
import type { Settler } from '../../settle/settler.js';
import type { TransactionContexts } from '../context.js';
import type { HeldLease } from '../executor.js';
import { isRolledBackResult } from './rolled-back.js';

const TIMEOUT_MS = 3_600_000;
const TRANSACTION_TIMEOUT_MS = 30_000;

export type AnyGuardOptions = GuardOptions & { transaction?: boolean };
export type GuardedWork = (context: GuardContext & Partial<TransactionContext>) => unknown;

/** How one run of a guard ended. All but the last have been stored. */
export type GuardEnding =
  | { kind: 'succeeded'; value: unknown }
  | { kind: 'rejected'; thrown: unknown }
  /** It failed, and its id is free for a retry. */
  | { kind: 'freed'; thrown: unknown }
  | { kind: 'parked'; thrown: unknown }
  /** Its write matched nothing: it had landed before, or someone else has decided the request. */
  | { kind: 'superseded'; thrown: unknown };

/** The status that a guard counts as if its process dies while it runs. */
export function statusIfLost({ transaction, onCrash }: AnyGuardOptions): GuardClaim['ifLost'] {
  return transaction || onCrash === 'rerun' ? 'queued' : 'parked';
}

/** Runs the caller's own code under a claim. No worker takes it up later: only a caller's retry runs it again. */
export class GuardExecutor {
  constructor(
    private readonly app: App,
    private readonly leaseMs: number,
    private readonly settler: Settler,
    private readonly contexts: TransactionContexts,
    private readonly connections: ConnectionLimit,
    private readonly clock: Clock,
  ) {}

  async run(
    request: PendingRequest,
    lease: HeldLease,
    options: AnyGuardOptions,
    work: GuardedWork,
  ): Promise<GuardEnding> {
    const { transaction, timeoutMs = transaction ? TRANSACTION_TIMEOUT_MS : TIMEOUT_MS } = options;
    const controller = new AbortController();
    const context = {
      attempt: request.attempts + 1,
      now: presentAfter(this.clock, request),
      signal: controller.signal,
    };
    abortWith(lease.signal, controller);
    // The caller's code cannot be stopped. It loses its lease, and its value still counts if nobody has taken over.
    const timer = setTimeout(() => {
      lease.end();
      controller.abort(new TimeoutError(`It took longer than its ${timeoutMs} ms.`));
    }, timeoutMs);
    let returned = false;
    try {
      let finish: Finish;
      try {
        let value: unknown;
        if (transaction) {
          try {
            return await this.inTransaction(request, timeoutMs, controller, (own) => work({ ...context, ...own }));
          } catch (thrown) {
            if (!isRolledBackResult(thrown)) throw thrown;
            value = thrown.value;
          }
        } else {
          // The record commits by itself, so the rollback of a handler around this guard must not undo its writes.
          value = await unjoined(() => work(context));
          returned = true;
        }
        finish = succeed(request, value, this.app.limits);
      } catch (thrown) {
        // Our signal stops the work at any point, as a crash does.
        const crashed = controller.signal.aborted && !isRejection(thrown) && statusIfLost(options) === 'parked';
        // Work that returned a value which cannot be stored has had its effect all the same.
        return await this.afterThrow(
          request,
          thrown,
          crashed || returned || isInDoubt(thrown) || thrown instanceof TransactionEnded,
        );
      }
      if (await this.store(finish)) return { kind: 'succeeded', value: JSON.parse(finish.outcome) };
      return { kind: 'superseded', thrown: undefined };
    } finally {
      clearTimeout(timer);
    }
  }

  private async inTransaction(
    request: PendingRequest,
    timeoutMs: number,
    controller: AbortController,
    work: (context: TransactionContext) => unknown,
  ): Promise<GuardEnding> {
    let outcome = '';
    await this.connections.hold('all guards', () =>
      this.settler.underClaim(request, timeoutMs, async (transaction) => {
        const { value, ...added } = await this.contexts.run(transaction, request, controller, work);
        const change = succeed(request, value, this.app.limits);
        outcome = change.outcome;
        return { request, change, ...added };
      }),
    );
    return { kind: 'succeeded', value: JSON.parse(outcome) };
  }

  private async afterThrow(request: PendingRequest, thrown: unknown, inDoubt: boolean): Promise<GuardEnding> {
    const failure = failureOf(request, thrown);
    let change: Change = reschedule(request, failure);
    if (inDoubt) change = park(request, undefined, 'in_doubt', { ...failure, position: 'same' });
    else if (isRejection(thrown)) change = rejected(request, thrown, this.app.limits) ?? change;
    // With a transaction, this is also how we learn that a commit whose reply was lost has landed.
    if (!(await this.store(change))) return { kind: 'superseded', thrown };
    if (inDoubt) return { kind: 'parked', thrown };
    return { kind: change.kind === 'finish' ? 'rejected' : 'freed', thrown };
  }

  private store(change: Change): Promise<boolean> {
    return retryInterrupted(this.leaseMs, undefined, () => this.settler.storeOne(change));
  }
}
