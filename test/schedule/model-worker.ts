import type { App } from '../../src/define/app.js';
import { groupOf } from '../../src/schedule/lane.js';
import { AdmissionPolicy, type Batch, SWEEP_PAGE } from '../../src/schedule/policy.js';
import type { ReadyLine } from '../../src/schedule/ready-line.js';
import { leadingRequests } from '../../src/schedule/runnable.js';
import { pending } from '../support/pure.js';
import type { ModelTable, Row } from './model-table.js';

export const TICK_MS = 50;
export const SWEEP_MS = 250;
const DELIVERIES_A_TICK = 2000;
const QUEUED = pending();

interface Running {
  batch: Batch;
  startedAt: number;
  /** For each run, its requests and whether its line has more. */
  work: { rows: Row[]; next: Row | undefined }[];
}

/**
 * Makes the calls to the real policy that the receiver, the scheduler and the sweeper make, on a clock of its own.
 * A lock takes one tick, and a statement takes no time.
 */
export class ModelWorker {
  readonly policy: AdmissionPolicy;
  readonly deliveries: Row[] = [];
  readonly running = new Set<Running>();
  /** The lines that it has taken on, from their admission to their release. */
  readonly lines = new Map<string, ReadyLine>();
  private toLock: ReadyLine[] = [];
  private readonly searchedUpTo = new Map<string, string | undefined>();
  private readonly metFollowers = new Set<string>();
  private now = 0;

  constructor(
    private readonly app: App,
    private readonly table: ModelTable,
    private readonly runMs: Record<string, number>,
    private readonly onStart: (row: Row) => void,
  ) {
    this.policy = new AdmissionPolicy(app.commands.values(), 10);
    this.policy.startWorking();
  }

  tick(now: number) {
    this.now = now;
    for (const ready of this.toLock.splice(0)) {
      this.policy.endReservation(ready);
      this.policy.enqueue(ready);
    }
    for (const run of [...this.running]) {
      if (now - run.startedAt >= this.runMs[run.batch.runs[0].ready.command.name]) this.finish(run);
    }
    for (const batch of this.policy.takeBatches()) this.start(batch);
    let taken = 0;
    while (taken < Math.min(this.deliveries.length, DELIVERIES_A_TICK) && this.policy.wantsDeliveries) {
      const row = this.deliveries[taken++];
      row.knownAt = Math.min(row.knownAt, now);
      if (this.table.byLine.get(row.line)?.has(row)) this.offer(row, { arrived: true });
    }
    this.deliveries.splice(0, taken);
    if (now % SWEEP_MS === 0) this.sweep('regular');
    else if (this.policy.backlogs.any) this.sweep('refill');
  }

  private offer({ line, command, scope }: Row, hints?: Partial<ReadyLine>) {
    if (this.lines.has(line)) return;
    const ready = { line, command, scope, depth: 1, claimFirst: false, ...hints };
    if (this.policy.admits(ready)) {
      this.lines.set(line, ready);
      this.policy.reserve(ready);
      this.toLock.push(ready);
    } else {
      this.policy.left(ready);
      this.table.leave(line);
    }
  }

  private start(batch: Batch) {
    const work = batch.runs.map((run) => {
      const rows = [...(this.table.byLine.get(run.ready.line) ?? [])].slice(0, run.limit + 1);
      const read = rows.map(({ command }) => ({ ...QUEUED, command: command.name }));
      const { requests, next } = leadingRequests(this.app, run, read);
      return { rows: requests.map((request) => rows[read.indexOf(request)]), next: next && rows[read.indexOf(next)] };
    });
    for (const row of work.flatMap(({ rows }) => rows)) this.onStart(row);
    this.running.add({ batch, work, startedAt: this.now });
  }

  private finish(run: Running) {
    this.running.delete(run);
    this.policy.finished(run.batch, { tookMs: this.now - run.startedAt, done: 1, leftLines: false });
    for (const [index, { rows, next }] of run.work.entries()) {
      const { line, scope } = run.batch.runs[index].ready;
      for (const row of rows) this.table.remove(row, this.now);
      this.lines.delete(line);
      const onward = next && { line, scope, command: next.command, depth: 2 * rows.length || 1, claimFirst: false };
      const head = this.table.head(line);
      if (onward && this.policy.admits(onward)) {
        this.lines.set(line, onward);
        this.policy.enqueue(onward);
      } else if (onward) next.dueAt = Math.min(next.dueAt, this.now);
      else if (head) this.offer(head);
    }
  }

  private sweep(kind: 'regular' | 'refill') {
    const { policy, table, now } = this;
    const portions = [...policy.sweepQuota(kind)].flatMap(([command, quota]) => {
      const { scopes, after, cutShort } = table.dueScopes(command, quota, this.searchedUpTo.get(command), now);
      const own = policy.portions(command, quota, scopes);
      this.searchedUpTo.set(command, after);
      policy.backlogs.noteCommand(command, cutShort || own.length < scopes.length);
      return own;
    });
    if (portions.length === 0) return;
    const withFollowers = portions.filter(({ command, scope }) => this.metFollowers.delete(groupOf(command, scope)));
    const extraRows = withFollowers.length > 0 ? Math.ceil(SWEEP_PAGE / portions.length) : 0;
    for (const portion of portions) {
      const { heads, metFollowers, more } = table.takeDue(portion, extraRows, now);
      if (metFollowers) this.metFollowers.add(groupOf(portion.command, portion.scope));
      policy.backlogs.noteGroup(portion.command, portion.scope, more);
      if (more) policy.backlogs.noteCommand(portion.command, true);
      for (const head of heads) this.offer(head, { swept: true });
    }
  }
}
