import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Locks } from '../adapters/redis/locks.js';
import type { App } from '../define/app.js';
import type { RunningCode } from '../execute/running-code.js';
import { Stopped } from '../execute/running-code.js';
import { Wakeup } from '../flow/wakeup.js';
import type { Line } from '../request/identity.js';
import type { Meter } from '../telemetry/meter.js';
import { groupOf } from './lane.js';
import type { LineReleases } from './line-releases.js';
import type { LineRunner, RunResult } from './line-runner.js';
import type { AdmissionPolicy, Batch, NestedCaller } from './policy.js';
import type { ReadAhead } from './read-ahead.js';
import type { LineHead, LineName, ReadyLine, Run } from './ready-line.js';
import { mergeInto, readyLineOf } from './ready-line.js';
import type { Throttles } from './throttles.js';

const AFTER_CUT_OFF_MS = 2000;
const ROOM_WAIT_MS = 500;
const TAKE_AGAIN_MS = 500;

/** Where a line that this process has taken on stands. */
type LineState =
  | { kind: 'waiting'; ready: ReadyLine }
  /** Its lock is being asked for, or it is running. Either may miss a request that is offered now, so the offer is kept. */
  | { kind: 'busy'; offered?: ReadyLine };

/** Carries out the admission policy: it locks the lines that are admitted, runs them, and lets go of them. */
export class Scheduler {
  /** A line is in here from its admission to its release, and so never runs twice at once in this process. */
  private readonly lines = new Map<Line, LineState>();
  private readonly active = new Set<Promise<void>>();
  private readonly roomFreed = new Wakeup();
  private roomWait: Promise<void> | undefined;
  private toLock: ReadyLine[] = [];
  private cutOff = new AbortController();

  constructor(
    private readonly app: App,
    private readonly leaseMs: number,
    private readonly policy: AdmissionPolicy,
    private readonly locks: Locks | undefined,
    private readonly releases: LineReleases,
    private readonly readAhead: ReadAhead | undefined,
    private readonly runner: LineRunner,
    private readonly throttles: Throttles,
    private readonly runningCode: RunningCode,
    private readonly meter: Meter,
  ) {}

  get wantsDeliveries(): boolean {
    return this.policy.wantsDeliveries;
  }

  get working(): boolean {
    return this.policy.working;
  }

  /** Whether the line is running in this process, or waits here for a slot. */
  has(line: Line): boolean {
    return this.lines.has(line);
  }

  /** Resolves when a lane may have gained room. A `Wakeup` serves one waiter, so all callers share one wait. */
  waitForRoom(): Promise<void> {
    this.roomWait ??= this.roomFreed.wait(ROOM_WAIT_MS).then(() => {
      this.roomWait = undefined;
    });
    return this.roomWait;
  }

  /** Runs the line in its turn. With no room for it here, it makes the line due, so that any worker's sweeper can take it. */
  offer({ line, command: name, scope, seq }: LineName, hints?: Partial<ReadyLine>): void {
    const command = this.app.commands.get(name);
    if (!command) {
      this.releases.handBack(line);
      return;
    }
    const ready: ReadyLine = {
      line,
      command,
      scope,
      seq: Number(seq) || undefined,
      depth: 1,
      claimFirst: false,
      ...hints,
    };
    const state = this.lines.get(line);
    if (!state) this.admit(ready);
    else if (state.kind === 'waiting') mergeInto(state.ready, ready);
    else {
      mergeInto(ready, state.offered);
      state.offered = ready;
    }
  }

  /** For lines that were held by a transaction that is not a run's. Whoever met its locks has left the lines to us. */
  offerHeads(lines: Line[]): void {
    this.track(this.offerReadHeads(lines, this.releases.readHeads(lines)));
  }

  /** Has the line run here, even with no worker, until the returned function is called. */
  awaitLine(line: Line, caller: NestedCaller | undefined): () => void {
    const end = this.policy.awaitLine(line, caller);
    // The line may be here already, waiting for a slot or a connection that only a nested call can have.
    if (caller) this.enqueue([]);
    return end;
  }

  /** Hands waiting lines back, gives running ones `drainMs`, and then rolls them back. */
  async drain(drainMs: number): Promise<void> {
    const endDrain = this.runningCode.beginDrain(drainMs);
    this.enqueue(this.policy.stopWorking());
    if (!(await this.idleWithin(drainMs))) {
      this.cutOff.abort(new Stopped());
      this.runningCode.stopAll();
      await this.idleWithin(AFTER_CUT_OFF_MS);
      this.cutOff = new AbortController();
    }
    endDrain();
    await this.releases.drained();
  }

  private async idleWithin(ms: number): Promise<boolean> {
    const deadline = performance.now() + ms;
    const idle = new Wakeup();
    while (this.active.size > 0 && performance.now() < deadline) {
      void Promise.all(this.active).then(idle.notify);
      await idle.wait(deadline - performance.now());
    }
    return this.active.size === 0;
  }

  private track(work: Promise<void>): void {
    const tracked = work.finally(() => this.active.delete(tracked));
    this.active.add(tracked);
  }

  private admit(ready: ReadyLine): void {
    if (!this.policy.isAwaited(ready.line) && this.throttles.holdsBack(ready)) return;
    if (!this.policy.admits(ready)) {
      void this.leave(ready);
      return;
    }
    this.lines.set(ready.line, { kind: 'waiting', ready });
    this.policy.reserve(ready);
    if (this.toLock.push(ready) === 1) this.track(this.lock());
  }

  /** Leaves a line in Postgres for want of room. Its group's later arrivals follow it there. */
  private async leave(ready: ReadyLine): Promise<void> {
    const group = groupOf(ready.command.name, ready.scope);
    this.policy.backlogs.countLeaving(group, 1);
    await this.releases.leave(ready.line);
    this.policy.left(ready);
    this.policy.backlogs.countLeaving(group, -1);
    const overtakers = this.policy.takeOvertakers(ready);
    if (overtakers.length > 0) this.track(this.unlockAndLeave(overtakers));
  }

  private async unlockAndLeave(waiting: ReadyLine[]): Promise<void> {
    await this.unlock(waiting.map(({ line }) => line));
    await Promise.all(waiting.map((ready) => this.leave({ ...ready, arrived: false })));
  }

  /** Lines are locked as they arrive, which is in batches, and not as their slots come free, which is one by one. */
  private async lock(): Promise<void> {
    await nextTurn();
    const wanted = this.toLock;
    this.toLock = [];
    for (const { line } of wanted) this.lines.set(line, { kind: 'busy' });
    const waits = await this.locks?.acquire(wanted.map(({ line }) => line));
    const ours: ReadyLine[] = [];
    for (const [index, ready] of wanted.entries()) {
      const waitMs = waits?.[index];
      this.policy.endReservation(ready);
      if (waitMs && !ready.ignoreLock && !ready.hasTurn) this.leaveToLockHolder(ready, waitMs);
      else {
        mergeInto(ready, this.offeredMeanwhile(ready.line));
        ours.push(ready);
      }
    }
    this.enqueue(ours);
    this.roomFreed.notify();
  }

  /** Puts lines that have their locks into their lanes, and starts what can start. */
  private enqueue(locked: ReadyLine[]): void {
    const unwanted: Line[] = [];
    for (const ready of locked) {
      this.lines.set(ready.line, { kind: 'waiting', ready });
      if (!this.policy.enqueue(ready)) unwanted.push(ready.line);
    }
    if (unwanted.length > 0) this.track(this.handBack(unwanted));
    for (const batch of this.policy.takeBatches()) {
      for (const { ready } of batch.runs) this.lines.set(ready.line, { kind: 'busy' });
      this.track(this.run(batch));
      this.roomFreed.notify();
    }
    if (this.policy.hasNestedWaits) this.runner.reconsiderWaiting();
  }

  private async run(batch: Batch): Promise<void> {
    const startedAt = performance.now();
    const [first] = batch.runs as [Run];
    first.readAhead = this.readAhead?.take(batch.lane, first.ready);
    const results = await this.runner.run(batch.runs, this.cutOff.signal, () => this.policy.callerOf(batch));
    const counts = results.map((result) => (result.kind === 'ran' ? result.done : 0));
    this.policy.finished(batch, {
      tookMs: performance.now() - startedAt,
      done: counts.reduce((sum, count) => sum + count),
      leftLines: counts.includes(0),
    });
    const onward: ReadyLine[] = [];
    const refused: Line[] = [];
    const ended: Record<RunResult['kind'], Line[]> = { ran: [], contested: [], failed: [] };
    for (const [index, result] of results.entries()) {
      const { ready } = batch.runs[index] as Run;
      const { line } = ready;
      const next = result.kind === 'ran' ? this.continuation(line, result) : undefined;
      // This run has only counted the dead worker's claim, so the request has not had its turn yet.
      if (next && counts[index] === 0) next.takenOverAt = ready.takenOverAt;
      if (!next) ended[result.kind].push(line);
      else if (this.policy.admits(next)) onward.push(next);
      else {
        this.policy.left(next);
        refused.push(line);
      }
      if (result.kind !== 'contested') continue;
      this.meter.contended('postgres');
      // Postgres notices a dead client only when that client's statement has ended.
      if (ready.takenOverAt && startedAt - ready.takenOverAt < this.leaseMs) this.offerLater(ready, TAKE_AGAIN_MS);
    }
    if (ended.failed.length + refused.length > 0) this.track(this.handBack([...ended.failed, ...refused]));
    if (ended.contested.length > 0) this.track(this.unlock(ended.contested));
    if (ended.ran.length > 0) this.track(this.unlockAndOfferHeads(ended.ran));
    this.enqueue(onward);
  }

  /** A line that is known to have more keeps its lock, and goes to the back of its lane. */
  private continuation(line: Line, { done, next }: Extract<RunResult, { kind: 'ran' }>): ReadyLine | undefined {
    const offered = done > 0 ? this.offeredMeanwhile(line) : undefined;
    return next ? readyLineOf(this.app, next, Math.max(1, 2 * done)) : offered && { ...offered, arrived: false };
  }

  private async unlockAndOfferHeads(lines: Line[]): Promise<void> {
    for (const line of lines) this.lines.delete(line);
    await this.offerReadHeads(lines, this.releases.unlockAndReadHeads(lines));
  }

  private async offerReadHeads(lines: Line[], reading: Promise<Map<Line, LineHead>>): Promise<void> {
    const heads = await reading;
    for (const line of lines) {
      const head = heads.get(line);
      // A line that has been admitted again meanwhile will read its own head.
      if (!head || this.lines.has(line)) continue;
      if (head.paused) this.leavePaused(head);
      else this.offer(head, readyLineOf(this.app, head));
    }
  }

  /** It is made due, so that it runs as soon as the pause ends. Its scope's next arrivals need no look either. */
  private leavePaused({ line, command, scope }: LineName): void {
    this.policy.backlogs.noteGroup(command, scope, true);
    void this.releases.leave(line);
  }

  private unlock(lines: Line[]): Promise<void> {
    const unlocking = this.releases.unlock(lines);
    for (const line of lines) this.forget(line);
    return unlocking;
  }

  private async handBack(lines: Line[]): Promise<void> {
    await this.unlock(lines);
    for (const line of lines) this.releases.handBack(line);
  }

  private leaveToLockHolder(ready: ReadyLine, waitMs: number): void {
    this.meter.contended('redis');
    this.forget(ready.line);
    if (!ready.claimFirst) return;
    // The holder may be dead, and the sweeper will not bring this line again for a whole lease.
    this.offerLater({ ...ready, ignoreLock: true }, Math.min(waitMs, this.leaseMs));
  }

  private offerLater(ready: ReadyLine, afterMs: number): void {
    const { line, scope, command } = ready;
    setTimeout(() => this.policy.working && this.offer({ line, scope, command: command.name }, ready), afterMs).unref();
  }

  /** An offer that came while the line was busy is admitted afresh. */
  private forget(line: Line): void {
    const offered = this.offeredMeanwhile(line);
    this.lines.delete(line);
    if (offered) this.admit(offered);
  }

  private offeredMeanwhile(line: Line): ReadyLine | undefined {
    const state = this.lines.get(line);
    return state?.kind === 'busy' ? state.offered : undefined;
  }
}
