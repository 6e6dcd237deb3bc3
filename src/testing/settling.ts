import { checkWhole } from '../define/definition.js';
import type { Once } from '../define/once.js';
import { pause, TimeoutError, unlessAborted, within } from '../flow/deadline.js';
import { OncewardError, SetupError } from '../request/errors.js';
import type { Connection } from '../runtime/connect.js';
import type { TestEnvironment } from './environment.js';
import type { KitTicks } from './ticks.js';
import type { Upcoming } from './upcoming.js';
import { readUpcoming } from './upcoming.js';

const POLL_MS = 5;
// Real time goes on after a skip, so a skip that ended just short of a deadline would still let the timeout come.
const DEADLINE_MARGIN_MS = 1000;

/** A workflow that is suspended, at a moment when there is nothing else to run. */
export interface Wait {
  command: string;
  requestId: string;
  scope: string;
  /** The name of the step at which it waits. */
  step: string;
  /** The connection to signal or cancel through. In a crash test it belongs to the process that may crash. */
  once: Once;
}

export interface SettleOptions {
  /** The most time to skip in all. A request that is due later stays queued. Default: no limit. */
  horizonMs?: number | undefined;
  /** Skip time no more often than this, since a request may defer without end. Default 100. */
  maxSkips?: number | undefined;
  /** Fail after this much real time. Default 30,000. */
  timeoutMs?: number | undefined;
  /** Lets skipped time reach the deadline of a `waitFor`. Default `false`, which leaves the workflow waiting. */
  timeOutWaits?: boolean | undefined;
  /** Is called once for each wait, before any time is skipped for it. It may send a signal, or cancel. */
  whileWaiting?: ((wait: Wait) => unknown) | undefined;
}

/** Works off an app's requests, skipping the time that they wait. A crash test goes on with the same one after its crash. */
export class Settling {
  skippedMs = 0;
  private readonly horizonMs: number;
  private readonly timeoutMs: number;
  private readonly maxSkips: number;
  private readonly visited = new Set<string>();
  /** The wait whose `whileWaiting` has begun and not returned. */
  private visiting: Upcoming | undefined;

  constructor(
    private readonly environment: TestEnvironment,
    private readonly options: SettleOptions,
    /** Whether a skip to the end of a sleep or a `waitFor` counts towards `maxSkips`. */
    private readonly waitSkips: 'counted' | 'free' = 'counted',
    /** Only `advance` fires schedules, since they never run out of ticks. */
    private readonly ticks?: KitTicks,
  ) {
    this.horizonMs = options.horizonMs ?? Number.POSITIVE_INFINITY;
    if (!(this.horizonMs >= 0)) throw new SetupError('horizonMs must be 0 or more.');
    this.timeoutMs = checkWhole('timeoutMs', options.timeoutMs ?? 30_000);
    this.maxSkips = checkWhole('maxSkips', options.maxSkips ?? 100, 0);
    if (options.whileWaiting !== undefined && typeof options.whileWaiting !== 'function') {
      throw new SetupError('whileWaiting must be a function, which is called for each wait.');
    }
  }

  /** Lets `worker` work until nothing is left that it may do, or until it has crashed. */
  async run(worker: Connection, crashed: AbortSignal = new AbortController().signal): Promise<void> {
    const { environment, timeoutMs } = this;
    const deadline = performance.now() + timeoutMs;
    let skipsLeft = this.maxSkips;
    for (;;) {
      environment.checkUsable();
      const hadTurnsToReport = worker.hasTurnsToReport;
      const upcoming = await readUpcoming(environment.postgres, environment.app);
      if (crashed.aborted) return;
      const busy = upcoming.filter((request) => request.busy);
      // A turn's start is reported as so long ago, in real time. After a skip, that would make the turn count anew.
      const reporting = hadTurnsToReport || worker.hasTurnsToReport;
      if (busy.length > 0 || reporting) {
        if (performance.now() > deadline) throw stillUnderWay(busy, timeoutMs);
        if (reporting || busy.some(({ due }) => due)) worker.sweepNow();
        await pause(POLL_MS, crashed);
        continue;
      }
      const unvisited = this.options.whileWaiting && upcoming.find((request) => this.isNewWait(request));
      if (unvisited) {
        await unlessAborted(crashed, () => this.visit(worker, unvisited)).catch((error: unknown) => {
          if (!crashed.aborted) throw error;
        });
        continue;
      }
      const next = this.nextToSkipTo(upcoming);
      const counts = next !== undefined && this.counts(next);
      const stuck = !next || (counts && skipsLeft === 0);
      if (await this.fireTickWithin(stuck ? Number.POSITIVE_INFINITY : next.readyInMs)) {
        skipsLeft = this.maxSkips;
        continue;
      }
      if (stuck) return;
      if (counts) skipsLeft--;
      await environment.time.skip(next.readyInMs + 1);
      this.skippedMs += next.readyInMs + 1;
    }
  }

  /** Calls `whileWaiting` again if a crash cut it short, as a sender that heard no answer would try again. */
  async repeatCutVisit(connection: Connection): Promise<void> {
    if (!this.visiting) return;
    await this.visit(connection, this.visiting).catch((error: unknown) => {
      // The wait may have ended while the process was down, and the invariant must hold then too.
      if (!(error instanceof OncewardError && error.code === 'NOT_CANCELLABLE')) throw error;
    });
  }

  private async fireTickWithin(ms: number): Promise<boolean> {
    const tick = await this.ticks?.next();
    if (!tick || tick.inMs > ms) return false;
    await this.environment.time.skip(tick.inMs);
    this.skippedMs += tick.inMs;
    await this.ticks?.fire(tick.at);
    return true;
  }

  /** Each skip to a throttle's turn lets a request run, so a backlog of any size is bound enough for those. */
  private counts({ throttled, step }: Upcoming): boolean {
    return !throttled && (this.waitSkips === 'counted' || step === null);
  }

  private isNewWait({ seq, step }: Upcoming): boolean {
    return step !== null && !this.visited.has(`${seq} ${step}`);
  }

  private async visit(connection: Connection, wait: Upcoming): Promise<void> {
    const { seq, command, requestId, scope, step } = wait;
    this.visited.add(`${seq} ${step}`);
    this.visiting = wait;
    const once = connection as unknown as Once;
    const called = (async () =>
      this.options.whileWaiting?.({ command, requestId, scope, step: step as string, once }))();
    await within(this.timeoutMs, `whileWaiting at "${step}"`, called);
    this.visiting = undefined;
  }

  private nextToSkipTo(upcoming: Upcoming[]): Upcoming | undefined {
    const timed = upcoming.filter(({ waitsFor }) => waitsFor !== 'children').sort((a, b) => a.readyInMs - b.readyInMs);
    const next = timed.find(({ paused }) => !paused);
    if (!next || this.skippedMs + next.readyInMs + 1 > this.horizonMs) return undefined;
    // A paused workflow's deadline may have passed already.
    const waits = timed.filter(({ waitsFor, readyInMs }) => waitsFor === 'signal' && readyInMs > 0);
    const kept = this.options.timeOutWaits ? undefined : waits[0];
    return kept && next.readyInMs > kept.readyInMs - DEADLINE_MARGIN_MS ? undefined : next;
  }
}

function stillUnderWay(busy: Upcoming[], timeoutMs: number): TimeoutError {
  const names = [...new Set(busy.map(({ command }) => command))].join(', ');
  return new TimeoutError(`Requests of ${names || 'a throttle'} were still under way after ${timeoutMs} ms.`);
}
