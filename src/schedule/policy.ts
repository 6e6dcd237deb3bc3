import type { Command } from '../define/definition.js';
import { isBatched, isTransition } from '../define/kinds.js';
import type { Frame } from '../flow/frames.js';
import type { Line } from '../request/identity.js';
import { Backlogs } from './backlogs.js';
import type { BatchReport } from './batching.js';
import { ONE_BY_ONE, SharedBatching, TRANSITIONS } from './batching.js';
import { groupOf, Lane } from './lane.js';
import type { LineName, ReadyLine, Run } from './ready-line.js';

const TRANSITION_BATCHES = 2;
// By default one command leaves this many connections to everything else.
const CONNECTIONS_LEFT = 4;
/** The most lines of one command that one sweep takes. */
export const SWEEP_PAGE = 512;

/** Runs that share one slot of a lane, and one transaction. */
export interface Batch {
  readonly lane: Lane;
  readonly runs: Run[];
}

/** How many lines the sweeper may take of one command in one scope. */
export interface Portion {
  command: string;
  scope: string;
  lines: number;
}

/** The user's code that waits for a line from inside a run of its own. */
export interface NestedCaller {
  readonly frame: Frame;
  /** The frames of the runs that it is inside of. Each holds a slot of its command's lane while it waits. */
  readonly runs: readonly Frame[];
}

/**
 * Decides which lines this process takes on, and in which order they run. Deliveries, the sweeper, `execute` and
 * a line's next request all pass through it. Scopes and commands take turns, and within one scope and command the
 * oldest goes first. It does no I/O and reads no clock.
 */
export class AdmissionPolicy {
  readonly backlogs = new Backlogs();
  private isWorker = false;
  /** How many callers of `execute` wait for each line. */
  private readonly awaited = new Map<Line, number>();
  private readonly nestedWaits = new Set<{ line: Line; caller: NestedCaller }>();
  private readonly byCommand = new Map<string, Lane>();
  private readonly suspects = new Lane(1, ONE_BY_ONE);
  private readonly lanes: Set<Lane>;

  constructor(commands: Iterable<Command>, poolSize: number) {
    const transitions = new Lane(TRANSITION_BATCHES, TRANSITIONS);
    const usual = Math.max(1, poolSize - CONNECTIONS_LEFT);
    for (const command of commands) {
      const batching = isBatched(command) ? new SharedBatching() : ONE_BY_ONE;
      const lane = isTransition(command) ? transitions : new Lane(command.concurrency ?? usual, batching);
      this.byCommand.set(command.name, lane);
    }
    this.lanes = new Set([...this.byCommand.values(), this.suspects]);
  }

  /** Whether it takes any line, as a worker does, or only those that `execute` waits for. */
  get working(): boolean {
    return this.isWorker;
  }

  startWorking(): void {
    this.isWorker = true;
  }

  /** Empties the lanes, and gives the lines that were waiting in them. */
  stopWorking(): ReadyLine[] {
    this.isWorker = false;
    return [...this.lanes].flatMap((lane) => lane.takeAll());
  }

  /** Admits the line ahead of its scope's others, even with no worker, until the returned function is called. */
  awaitLine(line: Line, caller?: NestedCaller): () => void {
    const count = (change: number): void => {
      const callers = (this.awaited.get(line) ?? 0) + change;
      if (callers > 0) this.awaited.set(line, callers);
      else this.awaited.delete(line);
    };
    const nested = caller && { line, caller };
    count(1);
    if (nested) this.nestedWaits.add(nested);
    return () => {
      count(-1);
      if (nested) this.nestedWaits.delete(nested);
    };
  }

  get hasNestedWaits(): boolean {
    return this.nestedWaits.size > 0;
  }

  admits(ready: ReadyLine): boolean {
    if (this.isUrgent(ready)) return this.awaited.has(ready.line) || this.laneOf(ready).hasRoomForTurn;
    const group = groupOf(ready.command.name, ready.scope);
    const lane = this.laneOf(ready);
    // A line that always has more would otherwise keep its group's share of a crowded lane for ever.
    const givesWay = ready.arrived || (lane.overflowing && !ready.swept);
    if (!this.isWorker || (givesWay && this.backlogs.hasGroup(group))) return false;
    return lane.hasRoomFor(group, ready.swept === true);
  }

  /** How many requests of the command may wait here with a throttle's turn. They would start within about a second. */
  roomForTurns(command: string): number {
    const lane = this.byCommand.get(command) as Lane;
    return Math.ceil(lane.capacity / 2);
  }

  /** Whether a request that this process has recorded can start within a moment, and so should skip the queue. */
  takesOver({ command, scope }: LineName): boolean {
    const lane = this.isWorker ? this.byCommand.get(command) : undefined;
    return lane?.startsSoon === true && !this.backlogs.hasGroup(groupOf(command, scope));
  }

  /** Whether a new request may run in the transaction that records it. That must not let it pass a backlog. */
  mayRunAtOnce(command: string): boolean {
    return !this.backlogs.hasCommand(command) && (this.byCommand.get(command)?.takesUnrecorded ?? false);
  }

  /** Notes how long such a transaction took. */
  ranAtOnce(command: string, tookMs: number, done: number): void {
    this.byCommand.get(command)?.noteRun({ tookMs, done });
  }

  isAwaited(line: Line): boolean {
    return this.awaited.has(line);
  }

  /** Notes that a line was left in Postgres, so that newer ones of its scope and command wait behind it. */
  left({ command, scope }: Pick<ReadyLine, 'command' | 'scope'>): void {
    if (!this.isWorker) return;
    this.backlogs.noteGroup(command.name, scope, true);
    this.backlogs.noteCommand(command.name, true);
  }

  /** Messages are admitted side by side, so a lane may have filled with newer requests than one that it had to leave. */
  takeOvertakers(left: ReadyLine): ReadyLine[] {
    return left.arrived ? this.laneOf(left).takeNewerThan(left, (other) => this.isUrgent(other)) : [];
  }

  /** Keeps room for an admitted line while its lock is asked for. */
  reserve(ready: ReadyLine): void {
    this.laneOf(ready).count(ready, 1);
  }

  endReservation(ready: ReadyLine): void {
    this.laneOf(ready).count(ready, -1);
  }

  /** Puts an admitted line in its lane. It gives `false` if nobody here wants the line run any more. */
  enqueue(ready: ReadyLine): boolean {
    if (this.isUrgent(ready)) this.laneOf(ready).add(ready, 'first');
    else if (this.isWorker) this.laneOf(ready).add(ready, 'last');
    else return false;
    return true;
  }

  /** Takes all that can start now. Each batch holds its slot until `finished` is called for it. */
  takeBatches(): Batch[] {
    const batches: Batch[] = [];
    for (const lane of this.lanes) for (let runs = lane.take(); runs; runs = lane.take()) batches.push({ lane, runs });
    for (const { line } of this.nestedWaits) {
      for (const lane of this.lanes) {
        if (!lane.hasLine(line)) continue;
        const runs = lane.takeLine(line, this.slotsLentTo(lane));
        if (runs) batches.push({ lane, runs });
      }
    }
    return batches;
  }

  /** The code that waits for this batch: for one of its lines, or for a line that needs its slot next. */
  callerOf({ lane, runs }: Batch): Frame | undefined {
    for (const { line, caller } of this.nestedWaits) {
      if (runs.some(({ ready }) => ready.line === line) || lane.hasLine(line)) return caller.frame;
    }
    return undefined;
  }

  finished({ lane }: Batch, report: BatchReport): void {
    lane.finished(report);
  }

  /**
   * A backlog belongs in Postgres, where the sweeper sees past it. Only one scope's transitions, while they are the
   * only ones in sight, wait in the queue, since they run about as fast as they could be put aside.
   */
  get wantsDeliveries(): boolean {
    return [...this.lanes].every(({ filledBrieflyBy: group }) => group === undefined || this.backlogs.hasGroup(group));
  }

  /**
   * How many lines of each command the sweeper may take. It fills lanes halfway.
   * - `regular` also gives it a small share of fuller lanes, so that neither deliveries nor one scope can starve it.
   * - `refill` asks only for commands with a backlog, and only once a sweep is worth its cost.
   */
  sweepQuota(kind: 'regular' | 'prompt' | 'refill'): Map<string, number> {
    if (kind === 'regular') this.backlogs.age((group, command) => this.byCommand.get(command)?.holds(group) ?? false);
    const quota = new Map<string, number>();
    for (const [command, { capacity, length, concurrency, running, roomLeft }] of this.byCommand) {
      const free = Math.ceil(capacity / 2) + concurrency - running - length;
      if (kind === 'refill' && (!this.backlogs.hasCommand(command) || free < capacity / 4)) continue;
      const share = kind === 'regular' ? Math.ceil(capacity / 16) : 0;
      // A scope that the sweeper finds has had its turn, so it must not look for more than can get in.
      const lines = Math.min(Math.max(free, share), SWEEP_PAGE, roomLeft);
      if (lines > 0) quota.set(command, lines);
    }
    return quota;
  }

  /** Divides a command's quota equally between the scopes that have due requests, which come in the order of their turns. */
  portions(command: string, quota: number, scopes: readonly string[]): Portion[] {
    const lane = this.byCommand.get(command) as Lane;
    this.backlogs.noteSearch(command, scopes, scopes.length < quota);
    const served: string[] = [];
    for (const scope of scopes) {
      if (served.length < quota && lane.hasRoomFor(groupOf(command, scope), true)) served.push(scope);
      else this.backlogs.noteGroup(command, scope, true);
    }
    const lines = lane.overflowing ? 1 : Math.floor(quota / served.length);
    return served.map((scope) => ({ command, scope, lines }));
  }

  private isUrgent({ line, hasTurn, takenOverAt }: ReadyLine): boolean {
    return this.awaited.has(line) || (this.isWorker && (hasTurn === true || takenOverAt !== undefined));
  }

  /** A run that waits for a nested call lends it its slot. A command that calls itself would otherwise wait for ever. */
  private slotsLentTo(lane: Lane): number {
    const names = [...this.byCommand].filter(([, own]) => own === lane).map(([name]) => name);
    const waiting = new Set([...this.nestedWaits].flatMap(({ caller }) => caller.runs));
    return [...waiting].filter(({ request }) => request && names.includes(request.command)).length;
  }

  private laneOf({ suspect, command }: ReadyLine): Lane {
    return suspect ? this.suspects : (this.byCommand.get(command.name) as Lane);
  }
}
