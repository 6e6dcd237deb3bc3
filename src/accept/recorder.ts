import type { Queryable } from '../adapters/postgres/driver.js';
import { isUnencodable } from '../adapters/postgres/encoding.js';
import { isContention } from '../adapters/postgres/faults.js';
import type { Postgres } from '../adapters/postgres/postgres.js';
import type { App } from '../define/app.js';
import { Batcher, listBatcher } from '../flow/batcher.js';
import { pause } from '../flow/deadline.js';
import { halves } from '../flow/lists.js';
import { sendOrSplit } from '../flow/split.js';
import type { Identity } from '../request/identity.js';
import type { KnownRequest, NewRequest, Submission } from '../request/stored.js';
import { findRequests } from '../results/find-sql.js';
import type { Lookup } from '../results/lookup.js';
import type { Meter } from '../telemetry/meter.js';
import { DuplicateShare } from './duplicate-share.js';
import type { Created, Numbered, Recognition } from './record-sql.js';
import { insertRequests, KEY_WAIT_MS, recogniseNumbered, recogniseRequests } from './record-sql.js';

/** `undefined` stands for a request whose id was taken. */
type Inserted = Created | undefined;

/** Where requests are recorded: in shared batches, or in somebody's open transaction. */
export interface Recorder {
  readonly on: Queryable;
  readonly meter: Meter;
  readonly duplicates: DuplicateShare;
  /** The requests are numbered in the order given. */
  insert(requests: NewRequest[]): Promise<Inserted[]>;
  find(identity: Identity): Promise<KnownRequest | undefined>;
}

export function recorderIn(transaction: Queryable, app: App, meter: Meter): Recorder {
  return {
    on: transaction,
    meter,
    duplicates: new DuplicateShare(),
    insert: (requests) => insertRequests(transaction, app.name, requests),
    find: async (identity) => (await findRequests(transaction, app, [identity]))[0],
  };
}

const HELD_KEY_DEADLINE_MS = 5000;
const BATCH_ROWS = 512;
const ROW_BYTES = 8192;

/** Records the requests of all this process's callers and deliveries, in shared batches. */
export class SharedRecorder implements Recorder {
  readonly duplicates = new DuplicateShare();
  private readonly inserts: Batcher<NewRequest[], Inserted[]>;
  private readonly recognitions: Batcher<Submission[], Recognition[]>;
  private readonly numbered: Batcher<Numbered[], Recognition[]>;

  constructor(
    readonly on: Postgres,
    private readonly app: App,
    private readonly lookup: Lookup,
    readonly meter: Meter,
    /** Cancels what has been superseded, and never throws. */
    private readonly applySupersessions: () => Promise<void>,
  ) {
    const weigh = (group: NewRequest[]): number =>
      group.reduce((sum, { input }) => sum + Math.ceil(input.length / ROW_BYTES), 0);
    this.inserts = new Batcher({ limit: BATCH_ROWS, parallel: 2, weigh }, (groups) => this.insertGroups(groups));
    this.numbered = listBatcher({ limit: BATCH_ROWS, parallel: 2 }, (sent) => recogniseNumbered(on, app.name, sent));
    this.recognitions = new Batcher({ limit: BATCH_ROWS, parallel: 2, weigh: ({ length }) => length }, (batch) =>
      sendOrSplit(batch, isUnencodable, async (groups) => {
        const found = await recogniseRequests(on, app.name, groups.flat());
        return groups.map(({ length }) => found.splice(0, length));
      }),
    );
  }

  async insert(requests: NewRequest[]): Promise<Inserted[]> {
    let inserted: Inserted[];
    try {
      inserted = await this.inserts.add(requests);
    } catch (error) {
      if (!isContention(error)) throw error;
      inserted = await this.insertPastHeldKeys(requests);
    }
    if (requests.some(({ supersedes }, index) => supersedes && inserted[index])) await this.applySupersessions();
    return inserted;
  }

  find(identity: Identity): Promise<KnownRequest | undefined> {
    return this.lookup.find(identity);
  }

  recognise(sent: Submission[]): Promise<Recognition[]> {
    return this.recognitions.add(sent);
  }

  recogniseNumbered(sent: Numbered[]): Promise<Recognition[]> {
    return this.numbered.add(sent);
  }

  private insertGroups(batch: NewRequest[][]): Promise<(Inserted[] | Promise<Inserted[]>)[]> {
    const mayBeOneGroup = (error: unknown): boolean => isContention(error) || isUnencodable(error);
    return sendOrSplit(batch, mayBeOneGroup, async (groups) => {
      const created = await this.insertNow(groups.flat());
      return groups.map(({ length }) => created.splice(0, length));
    });
  }

  /** Waits for the transactions that hold some of the group's keys. Its halves go one after the other, to keep its order. */
  private async insertPastHeldKeys(group: NewRequest[]): Promise<Inserted[]> {
    const deadline = performance.now() + HELD_KEY_DEADLINE_MS;
    for (;;) {
      try {
        return await this.insertNow(group);
      } catch (error) {
        if (!isContention(error) || performance.now() > deadline) throw error;
      }
      if (group.length > 1) {
        const [first, second] = halves(group);
        return [...(await this.insertPastHeldKeys(first)), ...(await this.insertPastHeldKeys(second))];
      }
      await pause(4 * KEY_WAIT_MS);
    }
  }

  private insertNow(requests: NewRequest[]): Promise<Inserted[]> {
    return insertRequests(this.on.withOwnLockTimeout, this.app.name, requests, true);
  }
}
