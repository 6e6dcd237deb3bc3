import { Contention, isContention, Outage, sqlState, TransactionEnded } from '../../adapters/postgres/faults.js';
import type { TransactionOptions } from '../../adapters/postgres/postgres.js';
import type { Session } from '../../adapters/postgres/session.js';
import { BATCH_BYTES } from '../../adapters/postgres/sql.js';
import type { App } from '../../define/app.js';
import type { HandlerCommand } from '../../define/command.js';
import type { Command } from '../../define/definition.js';
import { isDeferral, isRejection } from '../../define/outcomes.js';
import { TimeoutError } from '../../flow/deadline.js';
import { currentFrame, inFrame } from '../../flow/frames.js';
import { groupBy } from '../../flow/lists.js';
import type { Line } from '../../request/identity.js';
import type { Contribution } from '../../settle/change.js';
import { bytesOf, contributionOf, holdsLine } from '../../settle/change.js';
import { afterThrow } from '../../settle/rules.js';
import type { LineTransaction } from '../../settle/settler.js';
import type { Meter } from '../../telemetry/meter.js';
import type { TransactionContexts } from '../context.js';
import type { Task, TransactionExecutor } from '../executor.js';
import type { RunningCode } from '../running-code.js';
import { Stopped } from '../running-code.js';
import type { HandlerExecutor } from './executor.js';

// Two batches that take rows in different orders would deadlock, and Postgres finds that only after a second.
const LOCK_TIMEOUT_MS = 100;
/** A handler that takes longer than this is cut off, and run again alone. */
const HANDLER_MS = 250;
/** No further handler starts once the transaction has lasted this long. */
const BATCH_MS = 200;
// Past 64 savepoints that write in one transaction, every snapshot in the database gets slower.
const MOST_HANDLERS = 32;
const SAVEPOINT = '"onceward handler"';

/** A handler has kept the others of its transaction waiting. It may still be running, so all of them roll back. */
export class TooSlowToShare extends Contention {
  constructor(readonly task: Task) {
    super(new Error(`It took longer than ${HANDLER_MS} ms in a shared transaction.`));
  }
}

/** Runs handlers one after another in one transaction, each in a savepoint. */
export class SharedExecutor implements TransactionExecutor {
  constructor(
    private readonly app: App,
    private readonly handlers: HandlerExecutor,
    private readonly runningCode: RunningCode,
    private readonly contexts: TransactionContexts,
    private readonly meter: Meter,
  ) {}

  options({ timeoutMs }: Command): TransactionOptions {
    return { timeoutMs, lockTimeoutMs: LOCK_TIMEOUT_MS, guardCommit: true };
  }

  /** Deferred triggers run at the commit, under what `onTransaction` sets. That can be right for only one scope. */
  separate(tasks: Task[]): Task[][] {
    return this.app.onTransaction ? [...groupBy(tasks, ({ request }) => request.scope).values()] : [tasks];
  }

  async run(transaction: LineTransaction, tasks: readonly Task[]): Promise<Contribution[]> {
    const { session } = transaction;
    const shared = { ...transaction, isShared: true };
    // A reset between two handlers would undo what the pool's owner has set up, so on such a pool none follows another.
    const most = session.connection.setup ? 1 : MOST_HANDLERS;
    const contributions: Contribution[] = [];
    const held = new Set<Line>();
    const deadline = performance.now() + BATCH_MS;
    let bytes = 0;
    session.send({ text: `savepoint ${SAVEPOINT}` });
    const ordered = inOrderOfEntity(tasks.slice(0, most)) as Task<HandlerCommand>[];
    for (const [index, task] of ordered.entries()) {
      if (held.has(task.request.line)) continue;
      const { contribution, wasInTheWay } = await this.runInSavepoint(shared, task, index === 0);
      contributions.push(contribution);
      if (holdsLine(contribution.change)) held.add(task.request.line);
      bytes += bytesOf(contribution);
      if (wasInTheWay || index === ordered.length - 1 || bytes >= BATCH_BYTES || performance.now() > deadline) break;
      session.send({ text: [...leaving(session), `savepoint ${SAVEPOINT}`].join('; ') });
    }
    session.send({ text: leaving(session).join('; ') });
    const { request, command } = ordered[0] as Task;
    // This runs `onTransaction` once more, and then takes the transaction back as it is taken from any handler.
    await this.runningCode.timed(command.timeoutMs, (controller) =>
      this.contexts.run(transaction, request, controller, () => undefined),
    );
    if (contributions.length > 1) this.meter.tookShortPath('shared', contributions.length);
    return contributions;
  }

  /** `wasInTheWay` asks for the commit at once, since another transaction may be waiting for this one's locks. */
  private async runInSavepoint(
    transaction: LineTransaction,
    task: Task<HandlerCommand>,
    isFirst: boolean,
  ): Promise<{ contribution: Contribution; wasInTheWay: boolean }> {
    const { session } = transaction;
    const { request, command } = task;
    const frame = { outer: currentFrame(), request: { command: command.name, line: request.line } };
    try {
      const run = (): Promise<Contribution> =>
        this.handlers.runOne(transaction, task, Math.min(command.timeoutMs, HANDLER_MS));
      return { contribution: await inFrame(frame, run), wasInTheWay: false };
    } catch (thrown) {
      if (thrown instanceof TimeoutError) throw new TooSlowToShare(task);
      if (thrown instanceof Stopped) throw thrown;
      // If the savepoint itself has failed, the fault is that of an earlier handler, which caught an error and went on.
      await session.confirm();
      const error = session.explain(thrown);
      if (error instanceof Outage || error instanceof TransactionEnded) throw error;
      session.forgetFailure();
      session.send({ text: `rollback to ${SAVEPOINT}` });
      // What an earlier handler has left in the transaction may be why a statement failed.
      const mayBeInnocent = !isFirst && isStatementError(error);
      const change = afterThrow(request, command, mayBeInnocent ? new Contention(error) : error, this.app.limits);
      return { contribution: contributionOf(change), wasInTheWay: isContention(error) };
    }
  }
}

/** The statements that end a handler's savepoint, and undo what it has set, in its own SQL or inside a function. */
function leaving({ connection, localSettings }: Session): string[] {
  const release = `release ${SAVEPOINT}`;
  return connection.setup ? [release] : [release, 'reset all', ...localSettings, 'set role to default'];
}

/** Handlers mostly lock the row of their entity, so this order keeps two batches from deadlocking. The sort is stable. */
function inOrderOfEntity(tasks: Task[]): Task[] {
  const entityOf = ({ request }: Task): string => request.entity ?? '';
  return tasks.sort((a, b) => Number(entityOf(a) > entityOf(b)) - Number(entityOf(a) < entityOf(b)));
}

function isStatementError(error: unknown): boolean {
  return !isRejection(error) && !isDeferral(error) && /^[0-9A-Z]{5}$/.test(sqlState(error));
}
