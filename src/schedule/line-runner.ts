import type { TransactionOptions } from '../adapters/postgres/postgres.js';
import { retryInterrupted } from '../adapters/postgres/retry.js';
import type { App } from '../define/app.js';
import type { Command } from '../define/definition.js';
import type { Traits } from '../define/kinds.js';
import { connectionOwnerOf, hasSteps, isTransition, traitsOf } from '../define/kinds.js';
import type { Executors, Task, TransactionExecutor } from '../execute/executor.js';
import { TooSlowToShare } from '../execute/handler/shared-executor.js';
import { Stopped } from '../execute/running-code.js';
import type { Turn, TurnSource } from '../execute/turn.js';
import { NoTurn } from '../execute/turn.js';
import type { ConnectionLimit } from '../flow/connection-limit.js';
import { TimeoutError } from '../flow/deadline.js';
import type { Frame } from '../flow/frames.js';
import { currentFrame, detached, inFrame } from '../flow/frames.js';
import { groupBy, halves } from '../flow/lists.js';
import type { PendingRequest } from '../request/stored.js';
import type { Contribution } from '../settle/change.js';
import type { LineToOpen } from '../settle/lines-sql.js';
import { afterThrow, reschedule, throttled } from '../settle/rules.js';
import type { LineTransaction, Settler } from '../settle/settler.js';
import type { Claimer } from './claims.js';
import type { FailedRuns } from './failed-runs.js';
import type { Leases } from './leases.js';
import { READ_AHEAD_MS } from './read-ahead.js';
import type { LineHead, ReadyLine, Run } from './ready-line.js';
import { leadingRequests } from './runnable.js';

export type RunResult =
  /** It dealt with `done` requests. `next` is the first that it left, if that is ready. */
  | { kind: 'ran'; done: number; next: LineHead | undefined }
  /** Another transaction has the line, and its owner will look at the line again afterwards. */
  | { kind: 'contested' }
  /** A fault that is no request's own has left the line to the sweeper. */
  | { kind: 'failed' };

/** How far a run has come. It lasts across the tries of a short outage. */
interface Progress {
  readonly ready: ReadyLine;
  limit: number;
  /** The requests under this run's committed claim, once it has asked for one. */
  claimed?: PendingRequest[];
  done: number;
  contested: boolean;
  turn?: Turn | undefined;
  readAhead?: PendingRequest[] | undefined;
  next?: LineHead | undefined;
}

/** A share of one run in one transaction. */
type Part = [progress: Progress, limit: number];

/** Takes a batch of runs through claim, execution and settlement, and sees it through a short outage. */
export class LineRunner {
  constructor(
    private readonly app: App,
    private readonly leaseMs: number,
    private readonly claimer: Claimer,
    private readonly leases: Leases,
    private readonly executors: Executors,
    private readonly settler: Settler,
    private readonly connections: ConnectionLimit,
    private readonly failedRuns: FailedRuns,
    private readonly turns: TurnSource,
  ) {}

  /** Gives a result for each run, and never throws. The runs of one batch are all of one kind of command. */
  async run(runs: Run[], cutOff: AbortSignal, callerOf: () => Frame | undefined): Promise<RunResult[]> {
    const batch = runs.map(
      ({ ready, limit, readAhead }): Progress => ({ ready, limit, readAhead, done: 0, contested: false }),
    );
    const { ready } = runs[0] as Run;
    // A shared handler that has no company is run as any other handler is, with no savepoint and all of its time.
    const isSingle = runs.length === 1 && (runs[0] as Run).limit === 1;
    const traits = traitsOf(ready.command, isSingle);
    const lines = runs.map((run) => run.ready.line);
    let failed = false;
    try {
      // Trying again is safe after a commit whose reply was lost, since each try reads the line under its lock.
      const execute = (): Promise<void> =>
        retryInterrupted(this.leaseMs, cutOff, () => this.execute(batch, traits, cutOff));
      await detached(() => this.inOwnContext(ready, traits, execute, callerOf));
      // A run that only found its line taken, or not ready yet, says nothing about an earlier fault.
      this.failedRuns.succeeded(lines.filter((_, index) => batch[index]?.done));
    } catch (error) {
      failed = true;
      if (!(error instanceof Stopped)) this.failedRuns.failed(lines, error);
    }
    const unused = batch.flatMap(({ claimed = [], done }) => (done < claimed.length ? claimed : []));
    if (unused.length > 0) await this.giveBack(unused, cutOff);
    return batch.map(({ contested, done, next }): RunResult => {
      if (failed) return { kind: 'failed' };
      return contested ? { kind: 'contested' } : { kind: 'ran', done, next };
    });
  }

  /** Runs that wait for a connection may have gained a caller who waits for them. */
  reconsiderWaiting(): void {
    this.connections.grant();
  }

  private inOwnContext(
    { command, line, scope }: ReadyLine,
    { batched }: Traits,
    execute: () => Promise<void>,
    callerOf: () => Frame | undefined,
  ): Promise<void> {
    const owner = connectionOwnerOf(command);
    if (isTransition(command)) return this.connections.holdForOwnWork(owner, execute, { callerOf });
    if (batched) return this.connections.hold(owner, execute, { callerOf, scope });
    const request = { command: command.name, line };
    // A workflow takes a connection for each of its transactions instead.
    if (hasSteps(command)) return inFrame({ outer: callerOf(), request }, execute);
    return this.connections.hold(owner, () => inFrame({ outer: currentFrame(), request }, execute), {
      callerOf,
      scope,
    });
  }

  private async execute(batch: Progress[], traits: Traits, cutOff: AbortSignal): Promise<void> {
    cutOff.throwIfAborted();
    const unclaimed = batch.filter(
      ({ ready, claimed }) => !claimed && (ready.claimFirst || traits.runs === 'in-steps'),
    );
    // All are awaited, so that no claim is committed after we have looked for unused ones.
    for (const claim of await Promise.allSettled(unclaimed.map((progress) => this.claim(progress)))) {
      if (claim.status === 'rejected') throw claim.reason;
    }
    const runnable = batch.filter(({ limit }) => limit > 0);
    if (traits.runs === 'in-steps') await Promise.all(runnable.map((progress) => this.runSteps(progress, cutOff)));
    else if (runnable[0]) {
      const [first] = runnable;
      const { throttle } = first.ready.command;
      const answer = throttle && (await this.turns.take(throttle, first.ready));
      first.turn = answer?.kind === 'granted' ? answer.turn : undefined;
      const parts = runnable.map((progress): Part => [progress, progress.limit]);
      await this.runInTransaction(this.executors[traits.executor], parts).finally(() => first.turn?.end());
    }
  }

  private async claim(progress: Progress): Promise<void> {
    const result = await this.claimer.claim(progress);
    progress.contested = result.kind === 'contested';
    progress.claimed = result.kind === 'contested' ? [] : result.requests;
    progress.limit = result.kind === 'claimed' ? result.requests.length : 0;
    progress.next = result.kind === 'claimed' ? result.next : undefined;
  }

  private async runInTransaction(executor: TransactionExecutor, parts: Part[]): Promise<void> {
    const byLine = new Map(parts.map(([progress]) => [progress.ready.line, progress]));
    const progressOf = ({ request }: { request: PendingRequest }): Progress => byLine.get(request.line) as Progress;
    // The owner of a claim waits for its line, since others can only be holding it for a moment.
    const lines = parts.map(([{ ready, claimed }, limit]) => ({
      line: ready.line,
      limit,
      wait: claimed !== undefined,
    }));
    const options = executor.options((parts[0] as Part)[0].ready.command);
    const runAfresh = (some: Task[]): Promise<void> =>
      this.runInTransaction(
        executor,
        [...groupBy(some, progressOf)].map(([progress, { length }]) => [progress, length]),
      );
    let tasks: Task[] = [];
    let otherGroups: Task[][] = [];
    try {
      const contributions = await this.open(options, lines, (parts[0] as Part)[0], async (transaction) => {
        tasks = parts.flatMap((part) => this.takeTasks(transaction, part));
        if (executor.separate) [tasks = [], ...otherGroups] = executor.separate(tasks);
        return tasks.length > 0 ? executor.run(transaction, tasks) : [];
      });
      for (const contribution of contributions) progressOf(contribution).done++;
    } catch (thrown) {
      if (tasks.length === 0 || thrown instanceof Stopped) throw thrown;
      if (thrown instanceof TooSlowToShare) {
        const { request, command } = thrown.task;
        await this.settler.store([afterThrow(request, command, thrown, this.app.limits)]);
        const progress = progressOf(thrown.task);
        progress.next = undefined;
        const others = tasks.filter((task) => task.request.line !== request.line);
        if (others.length > 0) await runAfresh(others);
      } else if (tasks.length === 1 || thrown instanceof TimeoutError) {
        // A batch times out only in `onTransaction`, which all of it shares, and each half would wait as long again.
        const byProgress = groupBy(tasks, progressOf);
        // The request's writes are gone by now, so what it threw is stored by a transaction of its own. If it lost
        // its connection, that fails while Postgres is away, and matches nothing if the commit had landed.
        await this.settler.store(
          [...byProgress.values()].map(([{ request, command }]) =>
            thrown instanceof NoTurn
              ? throttled(request, thrown.throttle)
              : afterThrow(request, command, thrown, this.app.limits),
          ),
        );
        for (const [progress, { length }] of byProgress) {
          progress.done++;
          if (length > 1) progress.next = undefined;
        }
      } else {
        // One request's SQL has failed the batch. Each half is run afresh, until that request stands alone.
        for (const half of halves(tasks)) await runAfresh(half);
      }
    }
    for (const group of otherGroups) await runAfresh(group);
  }

  /** If the line's head was read ahead and may run, `work` begins at once, and the check of that read travels with it. */
  private async open(
    options: TransactionOptions,
    lines: LineToOpen[],
    progress: Progress,
    work: (transaction: LineTransaction) => Promise<Contribution[]>,
  ): Promise<Contribution[]> {
    const read = progress.readAhead;
    progress.readAhead = undefined;
    const isFresh = read?.[0] && performance.now() - read[0].readAt < READ_AHEAD_MS;
    const mayRun = isFresh && leadingRequests(this.app, progress, read).requests.length > 0;
    return (
      (mayRun && (await this.settler.onHead(options, read, work))) || this.settler.transaction(options, lines, work)
    );
  }

  /** Notes what stands at the head of the part's line, and gives the requests that it may run. */
  private takeTasks(transaction: LineTransaction, [progress, limit]: Part): Task[] {
    const { ready, claimed, turn } = progress;
    const read = transaction.requests.get(ready.line);
    const { requests, next } = leadingRequests(this.app, { ready, limit }, read ?? [], claimed?.[0]?.fence);
    progress.contested = read === undefined;
    progress.next = next;
    return requests.map((request) => ({ request, command: this.app.commands.get(request.command) as Command, turn }));
  }

  private async runSteps(progress: Progress, cutOff: AbortSignal): Promise<void> {
    const [request] = progress.claimed as [PendingRequest];
    const lease = this.leases.keep(request);
    const task = { request, command: progress.ready.command };
    const change = await this.executors.steps.run(task, lease.signal).finally(lease.end);
    try {
      if (change) await retryInterrupted(this.leaseMs, cutOff, () => this.settler.storeOne(change));
    } catch (cause) {
      // Thrown as an interruption, it would run the handler again under this claim. A step's commit may still be
      // on its way, and only a new claim is sure to come after it.
      throw new Error('The outcome of a workflow could not be stored', { cause });
    }
    progress.done++;
  }

  /** Left to expire, claims that were not used would count as crashes. */
  private async giveBack(claimed: PendingRequest[], cutOff: AbortSignal): Promise<void> {
    const changes = claimed.map((request) =>
      reschedule(request, { readyInMs: this.failedRuns.pauseLeftMs(request.line) }),
    );
    const store = (): Promise<unknown> => this.settler.store(changes);
    await retryInterrupted(this.leaseMs, cutOff, store).catch((error) => {
      this.failedRuns.failed([...new Set(claimed.map(({ line }) => line))], error);
    });
  }
}
