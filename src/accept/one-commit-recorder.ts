import { Outage } from '../adapters/postgres/faults.js';
import type { Postgres } from '../adapters/postgres/postgres.js';
import { Batcher } from '../flow/batcher.js';
import { TimeoutError, within } from '../flow/deadline.js';
import { groupBy } from '../flow/lists.js';
import type { Identity, Line } from '../request/identity.js';
import type { Logger } from '../request/log.js';
import { describeError } from '../request/log.js';
import type { KnownRequest, NewRequest } from '../request/stored.js';
import type { OneCommitRunner } from '../schedule/one-commit.js';
import type { Meter } from '../telemetry/meter.js';
import type { DuplicateShare } from './duplicate-share.js';
import type { Created } from './record-sql.js';
import type { Recorder, SharedRecorder } from './recorder.js';

const BATCH_ROWS = 512;
const ROW_BYTES = 8192;
const SLOW_MS = 250;

type Inserted = (Created | undefined)[];

/** Records requests that this process would run anyway, and runs in the same commit those that may. */
export class OneCommitRecorder implements Recorder {
  readonly on: Postgres;
  readonly meter: Meter;
  readonly duplicates: DuplicateShare;
  private readonly batchers = new Map<string, Batcher<NewRequest[], Inserted>>();
  /** The ways on which a slow batch is under way. */
  private readonly slow = new Set<string>();

  constructor(
    private readonly recorder: SharedRecorder,
    private readonly runner: OneCommitRunner,
    private readonly log: Logger,
  ) {
    this.on = recorder.on;
    this.meter = recorder.meter;
    this.duplicates = recorder.duplicates;
  }

  find(identity: Identity): Promise<KnownRequest | undefined> {
    return this.recorder.find(identity);
  }

  async insert(requests: NewRequest[]): Promise<Inserted> {
    // A line's requests all go one way, to keep their order.
    const ways = new Map<Line, string | undefined>();
    for (const request of requests) {
      const way = this.runner.batchOf(request);
      ways.set(request.line, !ways.has(request.line) || ways.get(request.line) === way ? way : undefined);
    }
    const byWay = groupBy(requests, ({ line }) => ways.get(line));
    const [only] = byWay.keys();
    if (byWay.size === 1) return this.insertBy(only, requests);
    const created = new Map<NewRequest, Created | undefined>();
    for (const [way, own] of byWay) {
      for (const [index, each] of (await this.insertBy(way, own)).entries())
        created.set(own[index] as NewRequest, each);
    }
    return requests.map((request) => created.get(request));
  }

  private insertBy(way: string | undefined, requests: NewRequest[]): Promise<Inserted> {
    if (way === undefined) return this.recorder.insert(requests);
    const weigh = (group: NewRequest[]): number =>
      group.reduce((sum, { input }) => sum + Math.ceil(input.length / ROW_BYTES), 0);
    const batcher =
      this.batchers.get(way) ?? new Batcher({ limit: BATCH_ROWS, weigh }, (groups) => this.runUnlessSlow(way, groups));
    this.batchers.set(way, batcher);
    return batcher.add(requests);
  }

  /** Messages stay open while they wait here, so none waits for long behind a slow batch. */
  private async runUnlessSlow(way: string, groups: NewRequest[][]): Promise<(Inserted | Promise<Inserted>)[]> {
    if (this.slow.has(way)) return groups.map((group) => this.recorder.insert(group));
    const running = this.run(groups);
    const answers = await within(SLOW_MS, 'A batch', running).catch((error: unknown) => {
      if (!(error instanceof TimeoutError)) throw error;
    });
    if (answers) return answers;
    this.slow.add(way);
    const ended = running.finally(() => this.slow.delete(way));
    return groups.map(async (_, index) => (await ended)[index] as Inserted);
  }

  private async run(groups: NewRequest[][]): Promise<(Inserted | Promise<Inserted>)[]> {
    try {
      const { numbered, left, createdAt } = await this.runner.run(groups.flat());
      const waiting = new Set(left);
      const created = numbered.map(
        (request) => request && { seq: request.seq, createdAt, dealtWith: !waiting.has(request) },
      );
      this.meter.tookShortPath('one_commit', created.filter((each) => each?.dealtWith).length);
      return groups.map(({ length }) => created.splice(0, length));
    } catch (error) {
      // The commit may have landed, and then recording them would take each for a duplicate.
      if (error instanceof Outage) throw error;
      // Whatever failed will fail again on the recorded path, which can tell whose fault it is.
      this.log.debug({ error: describeError(error) }, 'a batch is recorded first, since it could not run at once');
      return groups.map((group) => this.recorder.insert(group));
    }
  }
}
