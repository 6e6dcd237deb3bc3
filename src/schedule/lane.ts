import { FairQueue } from '../flow/fair-queue.js';
import type { Line } from '../request/identity.js';
import type { Batching, BatchReport } from './batching.js';
import { TRANSITION_LINES } from './batching.js';
import type { ReadyLine, Run } from './ready-line.js';

// A lane holds about this much work. The rest stays in Postgres, where any worker can take it.
const HOLD_MS = 2000;
const MOST_WAITING = 4096;
// However slow its command is, a lane that overflows has room for this many lines of groups that hold few.
const NEWCOMERS = 64;
// The last of that room is the sweeper's, so that a stream of new scopes cannot starve those that wait in Postgres.
const KEPT_FOR_SWEEPER = 16;
// Lines that have a throttle's turn may go this far beyond all that.
const EXTRA_FOR_TURNS = 64;
const QUICK_BATCH_MS = 250;
const QUICK_HANDLER_MS = 20;
const SOON_MS = 50;

/** The requests of one command in one scope. Groups take turns. */
export type Group = string;

export function groupOf(command: string, scope: string): Group {
  return `${command} ${scope}`;
}

function groupOfLine({ command, scope }: ReadyLine): Group {
  return groupOf(command.name, scope);
}

/** The lines that wait for one kind of slot. Each command has a lane, except that all transitions share one. */
export class Lane {
  running = 0;
  private readonly waiting = new FairQueue<ReadyLine>();
  /** How many lines each group has here. That includes those which will join `waiting` once they have their locks. */
  private readonly held = new Map<Group, number>();
  private heldInAll = 0;
  /** A moving average of how long a batch of transitions takes, or any other request. */
  private runMs: number | undefined;

  constructor(
    readonly concurrency: number,
    private readonly batching: Batching,
  ) {}

  /** How many lines it should hold. */
  get capacity(): number {
    if (this.ofTransitions) return MOST_WAITING / 2;
    const guessMs = this.batching.kind === 'shared' ? SOON_MS : HOLD_MS;
    const runs = Math.min(Math.ceil((this.concurrency * HOLD_MS) / (this.runMs ?? guessMs)), MOST_WAITING);
    return Math.max(runs, this.concurrency);
  }

  get length(): number {
    return this.heldInAll;
  }

  /** The margin above its capacity is for deliveries that were already being admitted, and for the sweeper's share. */
  get overflowing(): boolean {
    return this.length >= 2 * this.capacity;
  }

  /** How many more lines it may hold, apart from those that are awaited or have a throttle's turn. */
  get roomLeft(): number {
    return 3 * this.capacity + NEWCOMERS - this.length;
  }

  /** A throttle that is quicker than its command would otherwise move all that waits for it into the lane. */
  get hasRoomForTurn(): boolean {
    return this.roomLeft + EXTRA_FOR_TURNS > 0;
  }

  /** The one group that fills it, if its batches will soon make room again. */
  get filledBrieflyBy(): Group | undefined {
    const isBrief = this.ofTransitions && this.length >= this.capacity && (this.runMs ?? 0) < QUICK_BATCH_MS;
    return isBrief && this.held.size === 1 ? this.held.keys().next().value : undefined;
  }

  /** Whether one more line would wait only for a moment. */
  get startsSoon(): boolean {
    const queued = this.length + this.running - this.concurrency;
    const perRound = this.concurrency * (this.ofTransitions ? TRANSITION_LINES : 1);
    return queued < 0 || (queued * (this.runMs ?? HOLD_MS)) / perRound < SOON_MS;
  }

  /** A request that runs before it is recorded keeps its message open, so only quick batches take one. */
  get takesUnrecorded(): boolean {
    const runMs = this.runMs ?? 0;
    if (this.ofTransitions) return this.length < this.capacity && runMs < QUICK_BATCH_MS;
    return this.batching.kind === 'shared' && this.length === 0 && runMs < QUICK_HANDLER_MS;
  }

  /** The lines that will start within `ms`, in about their order. */
  startingWithin(ms: number, most: number): ReadyLine[] {
    return this.waiting.peekSome(Math.min(most, Math.floor((this.concurrency * ms) / (this.runMs ?? HOLD_MS))));
  }

  holds(group: Group): boolean {
    return this.held.has(group);
  }

  /** One group may fill it, but then the others still get in, up to an equal share. */
  hasRoomFor(group: Group, swept: boolean): boolean {
    if (!this.overflowing) return true;
    if (this.roomLeft <= (swept ? 0 : KEPT_FOR_SWEEPER)) return false;
    return (this.held.get(group) ?? 0) < this.capacity / (this.held.size + 1);
  }

  /** Counts a line in or out, while it is not in the queue. */
  count(ready: ReadyLine, change: 1 | -1): void {
    const group = groupOfLine(ready);
    const held = (this.held.get(group) ?? 0) + change;
    if (held > 0) this.held.set(group, held);
    else this.held.delete(group);
    this.heldInAll += change;
  }

  add(ready: ReadyLine, where: 'first' | 'last'): void {
    const { seq: own, takenOverAt } = ready;
    if (where === 'last' && (own === undefined || this.ofTransitions)) this.waiting.push(groupOfLine(ready), ready);
    else if (where === 'last') this.waiting.unshift(groupOfLine(ready), ready, ({ seq = 0 }) => seq < Number(own));
    else if (takenOverAt)
      this.waiting.unshift(groupOfLine(ready), ready, (other) => Number(other.takenOverAt) <= takenOverAt);
    // A throttle wakes the oldest first, and their turns go stale in that order.
    else this.waiting.unshift(groupOfLine(ready), ready, ready.hasTurn ? ({ hasTurn }) => hasTurn === true : undefined);
    this.count(ready, 1);
  }

  hasLine(line: Line): boolean {
    return this.waiting.toArray().some((ready) => ready.line === line);
  }

  /** The next batch, if a slot is free. */
  take(): Run[] | undefined {
    if (this.running >= this.concurrency || this.waiting.length === 0) return undefined;
    this.running++;
    return this.batching.take({ peek: () => this.waiting.peek(), shift: () => this.shift() });
  }

  /** Takes one waiting line out of turn, if a slot is free with the `lent` ones counted in. */
  takeLine(line: Line, lent: number): Run[] | undefined {
    const ready = this.running < this.concurrency + lent && this.waiting.remove((each) => each.line === line);
    if (!ready) return undefined;
    this.running++;
    this.count(ready, -1);
    return [{ ready, limit: 1 }];
  }

  /** Takes out the arrivals of a line's group that were recorded after it. */
  takeNewerThan(ready: ReadyLine, stays: (other: ReadyLine) => boolean): ReadyLine[] {
    const { seq: own } = ready;
    if (own === undefined || this.ofTransitions) return [];
    const newer = this.waiting.removeTail(groupOfLine(ready), (other) => (other.seq ?? 0) < own || stays(other));
    for (const each of newer) this.count(each, -1);
    return newer;
  }

  takeAll(): ReadyLine[] {
    return Array.from({ length: this.waiting.length }, () => this.shift());
  }

  finished(report: BatchReport): void {
    this.running--;
    this.batching.note?.(report);
    this.noteRun(report);
  }

  noteRun({ tookMs, done }: Pick<BatchReport, 'tookMs' | 'done'>): void {
    const ms = this.ofTransitions ? tookMs : tookMs / Math.max(done, 1);
    this.runMs = this.runMs === undefined ? ms : 0.9 * this.runMs + 0.1 * ms;
  }

  private get ofTransitions(): boolean {
    return this.batching.kind === 'transitions';
  }

  private shift(): ReadyLine {
    const ready = this.waiting.shift() as ReadyLine;
    this.count(ready, -1);
    return ready;
  }
}
