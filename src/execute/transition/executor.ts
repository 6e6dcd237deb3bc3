import type { UserDatabase } from '../../adapters/drizzle/user-database.js';
import type { TransactionOptions } from '../../adapters/postgres/postgres.js';
import { reusable } from '../../adapters/postgres/prepared.js';
import type { Session } from '../../adapters/postgres/session.js';
import type { App } from '../../define/app.js';
import { isTransition } from '../../define/kinds.js';
import type { TransitionCommand } from '../../define/transition.js';
import { rowsOf } from '../../define/transition.js';
import type { Clock } from '../../flow/clock.js';
import { groupBy } from '../../flow/lists.js';
import type { PendingRequest } from '../../request/stored.js';
import type { Contribution } from '../../settle/change.js';
import type { LineTransaction } from '../../settle/settler.js';
import type { TransactionContexts } from '../context.js';
import type { Task, TransactionExecutor } from '../executor.js';
import { prepare } from '../prepare.js';
import type { RunningCode } from '../running-code.js';
import type { Member } from './batch.js';
import { TransitionBatch } from './batch.js';
import { lockRows } from './locking.js';
import type { CountedBy } from './machine-rows.js';
import { MachineRows } from './machine-rows.js';

// How long a batch waits for a row that some other transaction has locked.
const LOCK_TIMEOUT_MS = 100;

/** Runs many transitions in one transaction: one read for each machine, one write for each table, one commit. */
export class TransitionExecutor implements TransactionExecutor {
  private readonly timeoutMs: number;
  /** Batches can want each other's rows only if a transition has rows that are not its entity. */
  private readonly locksInOrder: boolean;

  constructor(
    private readonly app: App,
    private readonly userDatabase: UserDatabase,
    private readonly clock: Clock,
    private readonly runningCode: RunningCode,
    private readonly contexts: TransactionContexts,
  ) {
    const transitions = [...app.commands.values()].filter(isTransition);
    this.timeoutMs = Math.max(0, ...transitions.map(({ timeoutMs }) => timeoutMs));
    this.locksInOrder = transitions.some(({ rows }) => rows);
  }

  /** A batch may mix any of the app's transitions, so it gets the longest of their timeouts. */
  options(): TransactionOptions {
    const guardCommit = this.app.onTransaction !== undefined;
    return { timeoutMs: this.timeoutMs, lockTimeoutMs: LOCK_TIMEOUT_MS, guardCommit };
  }

  /**
   * Only the end of a transaction is sure to undo all that `onTransaction` has set, while it keeps the writes and what
   * the pool's owner has set up. So with that hook, each scope has a transaction of its own.
   */
  separate(tasks: Task[]): Task[][] {
    return this.app.onTransaction ? [...groupBy(tasks, ({ request }) => request.scope).values()] : [tasks];
  }

  async run(transaction: LineTransaction, tasks: readonly Task[]): Promise<Contribution[]> {
    const { session } = transaction;
    const members = await Promise.all(tasks.map((task) => this.toMember(task as Task<TransitionCommand>)));
    const first = this.app.onTransaction && members.find((member) => member.kind === 'runnable');
    if (!first) return this.runBatch(session, members, 'postgres');
    return this.afterHook(transaction, first.request, async () => {
      const contributions = await this.runBatch(session, members, 'process');
      await session.confirm();
      return contributions;
    });
  }

  private async runBatch(session: Session, members: Member[], countedBy: CountedBy): Promise<Contribution[]> {
    const tx = this.userDatabase.transactionOn({ query: (config) => session.query(reusable(config)) });
    const rows = new MachineRows(this.userDatabase, session, tx, countedBy);
    const runnable = members.filter((member) => member.kind === 'runnable');
    await lockRows(session, rows, runnable, { inOrder: this.locksInOrder, alone: members.length === 1 });
    return new TransitionBatch(this.app, session, rows).run(members);
  }

  /** Runs `onTransaction` as a handler's transaction does, and then `work`, with the role and settings that it has left. */
  private async afterHook<Value>(
    transaction: LineTransaction,
    request: PendingRequest,
    work: () => Promise<Value>,
  ): Promise<Value> {
    const { value } = await this.runningCode.timed(this.timeoutMs, ({ signal }) => {
      // Only the hook may be cut off. A batch would go on sending statements to a connection that had been given back.
      const controller = new AbortController();
      const cutOff = (): void => controller.abort(signal.reason);
      signal.addEventListener('abort', cutOff);
      return this.contexts.run(transaction, request, controller, () => {
        signal.removeEventListener('abort', cutOff);
        return work();
      });
    });
    return value;
  }

  private async toMember(task: Task<TransitionCommand>): Promise<Member> {
    const prepared = await prepare(this.app, task);
    if (prepared.kind === 'diverted') return prepared;
    const { request, command } = task;
    const { input } = prepared;
    const wanted = rowsOf(command).map(([name, options]) => {
      return { name, options, id: options.id(input), scope: request.scope, found: undefined };
    });
    return { kind: 'runnable', request, command, input, now: this.clock.toDate(request.nowMs), wanted };
  }
}
