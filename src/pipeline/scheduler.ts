import type { App } from '../app/app.js';
import type { Command } from '../app/definition.js';
import { Batcher, groupBy } from '../flow/batcher.js';
import { Bell } from '../flow/deadline.js';
import { type Head, readyHeads, wakeHeads } from '../postgres/lines.js';
import type { Postgres } from '../postgres/postgres.js';
import type { Locks } from '../redis/locks.js';
import type { Line } from '../request/identity.js';
import type { Meter } from '../telemetry/meter.js';
import { Lane } from './lane.js';
import type { LineRunner } from './line-runner.js';
import type { Run, Ticket } from './run.js';
import { Stopped, type UserCode } from './user-code.js';
import { isSuspect } from './verdicts.js';

const TRANSITION_BATCHES = 2;
// By default one command leaves this many connections to everything else.
const CONNECTIONS_LEFT = 4;
const AFTER_CUT_OFF_MS = 2000;

interface Entry {
  ticket: Ticket;
  started: boolean;
  /** Offered while the line was running. */
  next?: Ticket;
}

/** Decides which line runs when, in this process. A line is never run twice at once here. */
export class Scheduler {
  /** Whether it takes any line, as a worker does, or only those that `execute` waits for. */
  working = false;
  readonly progress = new Bell();
  private readonly awaited = new Map<Line, number>();
  private readonly entries = new Map<Line, Entry>();
  private readonly lanes = new Map<Command, Lane>();
  private readonly suspects = new Lane(1, false);
  private readonly active = new Set<Promise<void>>();
  private readonly heads: Batcher<Line[], Map<Line, Head[]>>;
  private readonly handBacks: Batcher<Line, undefined>;
  private cutOff = new AbortController();
  private startScheduled = false;

  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly runner: LineRunner,
    private readonly userCode: UserCode,
    private readonly locks: Locks | undefined,
    private readonly meter: Meter,
  ) {
    const transitions = new Lane(TRANSITION_BATCHES, true);
    const usual = Math.max(1, postgres.driver.size - CONNECTIONS_LEFT);
    for (const command of app.commands.values()) {
      this.lanes.set(
        command,
        command.kind === 'transition' ? transitions : new Lane(command.concurrency ?? usual, false),
      );
    }
    this.heads = new Batcher({ limit: 1024, parallel: 2, weigh: (lines) => lines.length }, async (groups) => {
      const heads = groupBy(await readyHeads(postgres, groups.flat()).catch(() => []), ({ line }) => line);
      return groups.map(() => heads);
    });
    this.handBacks = new Batcher({ limit: 1024 }, async (lines) => {
      await postgres.query(wakeHeads(lines, 0)).catch(() => undefined);
      return [];
    });
  }

  laneOf(command: Command): Lane {
    return this.lanes.get(command) as Lane;
  }

  /** Batches free their room quickly, so deliveries wait for it. One slow command must not hold up the others. */
  get full(): boolean {
    const lanes = [...this.lanes.values()];
    return lanes.some(({ batched, full }) => batched && full) || (lanes.length > 0 && lanes.every(({ full }) => full));
  }

  /** Runs the line in its turn. With no room for it here, makes it due, so that any worker's sweeper can take it. */
  offer(line: Line, name: string, hints?: Partial<Ticket>): void {
    const command = this.app.commands.get(name);
    if (!command) {
      this.handBack(line);
      return;
    }
    const ticket: Ticket = { line, command, depth: 1, overdue: false, ...hints };
    const entry = this.entries.get(line);
    if (entry?.started) entry.next = ticket;
    else if (entry) {
      entry.ticket.depth += ticket.depth;
      entry.ticket.overdue ||= ticket.overdue;
    } else this.enqueue(ticket);
  }

  /** Has the line run here, even with no worker, until the returned function is called. */
  keep(line: Line): () => void {
    const count = (change: number): void => {
      const waiters = (this.awaited.get(line) ?? 0) + change;
      if (waiters > 0) this.awaited.set(line, waiters);
      else this.awaited.delete(line);
    };
    count(1);
    return () => count(-1);
  }

  /** Hands waiting lines back, gives running ones `drainMs`, and then rolls them back. */
  async drain(drainMs: number): Promise<void> {
    this.working = false;
    this.userCode.stopsAt = performance.now() + drainMs;
    for (const lane of this.allLanes()) {
      for (const ticket of lane.waiting.splice(0)) {
        this.entries.delete(ticket.line);
        this.enqueue(ticket);
      }
    }
    if (!(await this.idleWithin(drainMs))) {
      this.cutOff.abort(new Stopped('The worker is stopping.'));
      this.userCode.stopAll();
      await this.idleWithin(AFTER_CUT_OFF_MS);
      this.cutOff = new AbortController();
    }
    this.userCode.stopsAt = Number.POSITIVE_INFINITY;
    await this.handBacks.drained();
  }

  private async idleWithin(ms: number): Promise<boolean> {
    const deadline = performance.now() + ms;
    const idle = new Bell();
    while (this.active.size > 0 && performance.now() < deadline) {
      void Promise.all(this.active).then(idle.ring);
      await idle.sleep(deadline - performance.now());
    }
    return this.active.size === 0;
  }

  private allLanes(): Set<Lane> {
    return new Set([...this.lanes.values(), this.suspects]);
  }

  private handBack(line: Line): void {
    void this.handBacks.add(line);
  }

  private enqueue(ticket: Ticket): void {
    const lane = ticket.suspect ? this.suspects : this.laneOf(ticket.command);
    if (this.awaited.has(ticket.line)) lane.waiting.unshift(ticket);
    else if (this.working && !lane.overflowing) lane.waiting.push(ticket);
    else {
      this.handBack(ticket.line);
      return;
    }
    this.entries.set(ticket.line, { ticket, started: false });
    if (this.startScheduled) return;
    this.startScheduled = true;
    setImmediate(() => {
      this.startScheduled = false;
      for (const each of this.allLanes()) this.start(each);
    });
  }

  private start(lane: Lane): void {
    for (let runs = lane.take(); runs; runs = lane.take()) {
      for (const { ticket } of runs) this.entries.set(ticket.line, { ticket, started: true });
      const work = this.run(lane, runs).finally(() => this.active.delete(work));
      this.active.add(work);
      this.progress.ring();
    }
  }

  private async run(lane: Lane, runs: Run[]): Promise<void> {
    const startedAt = performance.now();
    const waits = await this.locks?.acquire(linesOf(runs));
    const ours = runs.filter((run, index) => {
      const waitMs = waits?.[index] ?? 0;
      if (waitMs === 0 || run.ticket.insistent) return true;
      this.meter.contended('redis');
      this.giveWay(run.ticket, waitMs);
      return false;
    });
    const finished = ours.length === 0 || (await this.runner.run(ours, this.cutOff.signal));
    lane.finished(performance.now() - startedAt);
    this.start(lane);
    if (ours.length === 0) return;

    await this.locks?.release(linesOf(ours));
    const through = ours.filter((run) => {
      if (finished && !run.contested) return this.entries.delete(run.ticket.line);
      if (finished) this.meter.contended('postgres');
      else this.handBack(run.ticket.line);
      this.leave(run.ticket.line);
      return false;
    });
    if (through.length > 0) await this.lookAgain(through);
  }

  /** Whoever found these lines locked has left them to us. Their requests are visible now that the locks are gone. */
  private async lookAgain(runs: Run[]): Promise<void> {
    const heads = await this.heads.add(linesOf(runs));
    for (const { ticket, done } of runs) {
      for (const head of heads.get(ticket.line) ?? []) {
        const overdue = head.status === 'running' || head.crashes > 0;
        const suspect = head.status === 'queued' && isSuspect(head, this.app.commands.get(head.command));
        this.offer(head.line, head.command, { depth: Math.max(1, 2 * done), overdue, suspect });
      }
    }
  }

  private giveWay(ticket: Ticket, waitMs: number): void {
    this.leave(ticket.line);
    if (!ticket.overdue) return;
    // The holder may be dead, and the sweeper will not bring this line again for a whole lease.
    const insist = (): void => {
      if (this.working) this.offer(ticket.line, ticket.command.name, { ...ticket, insistent: true });
    };
    setTimeout(insist, Math.min(waitMs, this.postgres.leaseMs)).unref();
  }

  private leave(line: Line): void {
    const next = this.entries.get(line)?.next;
    this.entries.delete(line);
    if (next) this.enqueue(next);
  }
}

function linesOf(runs: Run[]): Line[] {
  return runs.map(({ ticket }) => ticket.line);
}
