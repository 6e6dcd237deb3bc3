import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Postgres } from '../adapters/postgres/postgres.js';
import type { App } from '../define/app.js';
import type { Throttle } from '../define/definition.js';
import type { TurnAnswer } from '../execute/turn.js';
import { pause } from '../flow/deadline.js';
import { detached } from '../flow/frames.js';
import { groupBy } from '../flow/lists.js';
import { Wakeup } from '../flow/wakeup.js';
import type { Line } from '../request/identity.js';
import type { FailureStreak } from '../telemetry/failure-streak.js';
import type { RoundTimes } from './held-turn.js';
import { HeldTurn } from './held-turn.js';
import type { LineName } from './ready-line.js';
import type { Grant, RoundResult } from './turns-sql.js';
import { takeTurns } from './turns-sql.js';

// Requests are woken this long before their turns, so that the time between two rounds loses none.
const AHEAD_MS = 100;
const BUSY_MS = 50;
const IDLE_MS = 250;
const MOST_WOKEN = 64;
const UNKNOWN_WAIT_MS = 100;

interface Ask {
  part: string;
  ahead: boolean;
  answer(answer: TurnAnswer): void;
  fail(error: unknown): void;
}

export interface GateEvents {
  /** A request that waited in Postgres has its turn now. */
  woken(line: LineName, tried: boolean): void;
  /** Whether this process runs the line, or is about to. */
  isHere(line: Line): boolean;
  heldBack(olderWorker: string): void;
  /** How many of the command's requests this worker could start soon. */
  roomFor(command: string): number;
}

/** This process's side of one throttle. All that it has to say or ask goes into one statement, a *round*, at a time. */
export class ThrottleGate {
  private readonly held = new Set<HeldTurn>();
  private readonly changed = new Set<HeldTurn>();
  /** The turns of woken requests, until their runs ask for them. */
  private readonly reserved = new Map<Line, HeldTurn>();
  /** The parts in which requests had to wait a moment ago, and until when that is believed. */
  private readonly crowded = new Map<string, number>();
  private readonly wakeup = new Wakeup();
  private asks: Ask[] = [];
  private waking = false;
  private loop: Promise<void> | undefined;
  private nextRoundAt = 0;
  private renewedAt = 0;
  private after: string | null = null;

  constructor(
    private readonly app: App,
    private readonly throttle: Throttle,
    private readonly postgres: Postgres,
    private readonly streak: FailureStreak,
    private readonly events: GateEvents,
  ) {}

  /** Whether it wakes the requests that wait in Postgres, as a worker does. */
  setWaking(waking: boolean): void {
    this.waking = waking;
    if (!waking) for (const turn of this.reserved.values()) turn.end();
    this.roundWithin(0);
  }

  /** Resolves once it has nothing more to say. */
  async idle(): Promise<void> {
    this.roundWithin(0);
    await this.loop;
  }

  /** Whether a run has a turn, or has had one whose end Postgres has not heard of. */
  get hasTurnsToReport(): boolean {
    return this.held.size > this.reserved.size;
  }

  isCrowded(line: Line, scope: string): boolean {
    return !this.reserved.has(line) && (this.crowded.get(this.partOf(scope)) ?? 0) > performance.now();
  }

  async take(line: Line, scope: string, ahead: boolean): Promise<TurnAnswer> {
    const reserved = this.reserved.get(line);
    this.reserved.delete(line);
    let answer: TurnAnswer;
    if (reserved?.isUsable) answer = { kind: 'granted', turn: reserved };
    else {
      reserved?.end();
      answer = await new Promise((resolve, fail) => {
        // A request whose turn has gone stale has waited already.
        this.asks.push({ part: this.partOf(scope), ahead: ahead || reserved !== undefined, answer: resolve, fail });
        this.roundWithin(0);
      });
    }
    if (answer.kind === 'granted') await untilOpen(answer.turn as HeldTurn);
    return answer;
  }

  roundWithin(ms: number): void {
    const at = performance.now() + ms;
    if (this.loop && at >= this.nextRoundAt) return;
    this.nextRoundAt = at;
    this.wakeup.notify();
    this.loop ??= detached(() => this.run());
  }

  private partOf(scope: string): string {
    return this.throttle.perScope ? scope : '';
  }

  private async run(): Promise<void> {
    await nextTurn();
    while (this.waking || this.held.size > 0 || this.asks.length > 0) {
      const waitMs = this.nextRoundAt - performance.now();
      if (waitMs > 0) {
        await this.wakeup.wait(Math.ceil(waitMs));
        // Runs that were started together ask together.
        await nextTurn();
        continue;
      }
      this.nextRoundAt = performance.now() + IDLE_MS;
      try {
        await this.round();
        this.streak.succeeded(this.throttle.name);
      } catch (error) {
        // A turn whose end is not reported expires by itself.
        for (const turn of this.held) if (turn.ended && !this.waking) this.forget(turn);
        await pause(this.streak.failed(error, { key: this.throttle.name, about: { throttle: this.throttle.name } }));
      }
    }
    this.loop = undefined;
  }

  private async round(): Promise<void> {
    const { app, postgres, throttle } = this;
    const { leaseMs } = postgres;
    const reported = this.takeReportable();
    const asks = [...groupBy(this.asks, ({ part, ahead }) => `${ahead} ${part}`).values()];
    this.asks = [];
    if (!this.waking && asks.length + reported.length === 0) return;
    const reports = reported.map((turn) => turn.report());
    const sentAt = performance.now();
    let result: RoundResult;
    try {
      result = await takeTurns(postgres, app.name, throttle, {
        reports,
        asks: asks.map((group) => ({ part: group[0].part, ahead: group[0].ahead, count: group.length })),
        rooms: this.rooms(),
        mostWoken: this.waking ? MOST_WOKEN - this.reserved.size : 0,
        after: this.after,
        staleMs: this.staleMs,
        leaseMs,
        // The testing kit skips time, and must not be made to wait for it.
        aheadMs: postgres.driver.embedded ? 0 : AHEAD_MS,
      });
    } catch (error) {
      for (const turn of reported) this.changed.add(turn);
      for (const ask of asks.flat()) ask.fail(error);
      throw error;
    }
    const times = { sentAt, answeredAt: performance.now() };
    for (const [index, turn] of reported.entries()) if (reports[index]?.ended) this.forget(turn);
    for (const [part, until] of this.crowded) if (until < sentAt) this.crowded.delete(part);
    if (result.olderWorker) this.events.heldBack(result.olderWorker);
    for (const [index, group] of asks.entries()) this.answer(group, result.answers[index], times);
    this.wake(result, times);
  }

  /** A turn that waits for a slot goes stale, and is kept from other workers and commands meanwhile. */
  private rooms(): Map<string, number> {
    const waiting = groupBy(this.reserved.values(), ({ command }) => command);
    const roomOf = (name: string): number => this.events.roomFor(name) - (waiting.get(name)?.length ?? 0);
    const rooms = [...this.app.commands.keys()].map((name): [string, number] => [name, roomOf(name)]);
    return new Map(rooms.filter(([, room]) => room > 0));
  }

  /** A dead worker's unused turns count for this long, which is less than a lease. */
  private get staleMs(): number {
    return this.postgres.leaseMs / 3;
  }

  private takeReportable(): HeldTurn[] {
    for (const [line, turn] of this.reserved) {
      if (turn.isUsable) continue;
      turn.end();
      if (this.waking && this.events.isHere(line)) this.replaceReserved(line, turn);
      else this.reserved.delete(line);
    }
    const renews = this.throttle.concurrency !== undefined && performance.now() - this.renewedAt > this.staleMs / 2;
    if (renews) this.renewedAt = performance.now();
    const turns = [...(renews ? this.held : this.changed)];
    this.changed.clear();
    return turns;
  }

  /**
   * Asks for a fresh turn in the round that gives the stale one back. Otherwise a workflow whose replay outlasts a turn
   * would lose each one to the next in the queue, and a queue of such workflows would never move.
   */
  private replaceReserved(line: Line, stale: HeldTurn): void {
    const replace = (answer?: TurnAnswer): void => {
      const fresh = answer?.kind === 'granted' ? (answer.turn as HeldTurn) : undefined;
      if (this.reserved.get(line) !== stale) fresh?.end();
      else if (fresh) this.reserved.set(line, fresh);
      else this.reserved.delete(line);
    };
    this.asks.push({ part: stale.part, ahead: true, answer: replace, fail: () => replace() });
  }

  private answer(asks: Ask[], given: RoundResult['answers'][number] | undefined, times: RoundTimes): void {
    for (const [index, { part, answer }] of asks.entries()) {
      const grant = given?.turns[index];
      if (grant) answer({ kind: 'granted', turn: this.hold(grant, times) });
      else {
        this.crowded.set(part, times.answeredAt + IDLE_MS);
        answer({ kind: 'refused', retryInMs: given?.nextInMs ?? UNKNOWN_WAIT_MS });
        this.roundWithin(BUSY_MS);
      }
    }
  }

  private wake({ woken, waiting, after, nextInMs }: RoundResult, times: RoundTimes): void {
    this.after = after;
    if (waiting && this.waking)
      this.roundWithin(Math.max(woken.length > 0 ? 0 : (nextInMs ?? 0) - AHEAD_MS, this.busyMs));
    for (const request of woken) {
      const turn = this.hold(request, times);
      this.reserved.get(request.line)?.end();
      this.reserved.set(request.line, turn);
      // A handler would hold a slot while it waited.
      void untilOpen(turn).then(() => this.events.woken(request, request.tried));
      if (!this.waking) turn.end();
    }
  }

  /** A turn goes on counting until its start is reported, so a short span needs quicker rounds. */
  private get busyMs(): number {
    return Math.min(BUSY_MS, (this.throttle.rate?.perMs ?? Number.POSITIVE_INFINITY) / 4);
  }

  private hold(grant: Grant, times: RoundTimes): HeldTurn {
    const turn = new HeldTurn(grant, times, this.staleMs, this.onChange);
    this.held.add(turn);
    return turn;
  }

  private readonly onChange = (turn: HeldTurn): void => {
    if (!this.held.has(turn)) return;
    this.changed.add(turn);
    if (turn.asksForPause) for (const other of this.held) if (other.part === turn.part) other.revoke();
    const urgent = turn.asksForPause || (turn.ended && (this.throttle.concurrency !== undefined || !this.waking));
    this.roundWithin(urgent ? 0 : this.busyMs);
  };

  private forget(turn: HeldTurn): void {
    this.held.delete(turn);
    this.changed.delete(turn);
  }
}

/** A timer may fire a little early. */
async function untilOpen({ opensAt }: HeldTurn): Promise<void> {
  while (performance.now() < opensAt) await pause(Math.ceil(opensAt - performance.now()));
}
