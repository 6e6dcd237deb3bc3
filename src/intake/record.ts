import type { App } from '../app/app.js';
import { Batcher, halves, listBatcher } from '../flow/batcher.js';
import { pause } from '../flow/deadline.js';
import { isolate } from '../flow/isolate.js';
import type { Queryable } from '../postgres/driver.js';
import { isContention } from '../postgres/faults.js';
import type { Postgres } from '../postgres/postgres.js';
import {
  type Created,
  findRequests,
  insertRequests,
  type KnownRequest,
  type NewRequest,
  type Recognition,
  readInput,
  recogniseRequests,
} from '../postgres/requests.js';
import type { OncewardError } from '../request/errors.js';
import { reuseRefusal } from '../request/fingerprint.js';
import type { Identity } from '../request/identity.js';
import type { Meter } from '../telemetry/meter.js';
import type { Submission } from './submission.js';

type Inserted = Created | undefined;

/** Where requests are recorded: in shared batches, or in somebody's open transaction. */
export interface Register {
  readonly on: Queryable;
  readonly meter: Meter;
  /** The requests are numbered in the order given. */
  insert(requests: NewRequest[]): Promise<Inserted[]>;
  find(identity: Identity): Promise<KnownRequest | undefined>;
}

export function registerIn(transaction: Queryable, app: App, meter: Meter): Register {
  return {
    on: transaction,
    meter,
    insert: (requests) => insertRequests(transaction, app.name, requests),
    find: async (identity) => (await findRequests(transaction, app, [identity]))[0],
  };
}

// An insert waits for any open transaction that holds the same key. The rest of its batch must not.
const LOCK_TIMEOUT_MS = 50;
const HELD_KEY_DEADLINE_MS = 5000;
const BATCH_ROWS = 512;
const ROW_BYTES = 8192;

export class SharedRegister implements Register {
  private readonly inserts: Batcher<NewRequest[], Inserted[]>;
  private readonly finds: Batcher<Identity, KnownRequest | undefined>;
  private readonly recognitions: Batcher<Submission[], Recognition[]>;

  constructor(
    readonly on: Postgres,
    private readonly app: App,
    readonly meter: Meter,
  ) {
    const weigh = (group: NewRequest[]): number =>
      group.reduce((sum, { input }) => sum + Math.ceil(input.length / ROW_BYTES), 0);
    this.inserts = new Batcher({ limit: BATCH_ROWS, parallel: 2, weigh }, (groups) => this.insertGroups(groups));
    this.finds = new Batcher({ limit: BATCH_ROWS, parallel: 2 }, (wanted) => findRequests(on, app, wanted));
    this.recognitions = listBatcher({ limit: BATCH_ROWS, parallel: 2 }, (sent) =>
      recogniseRequests(on, app.name, sent),
    );
  }

  async insert(requests: NewRequest[]): Promise<Inserted[]> {
    try {
      return await this.inserts.add(requests);
    } catch (error) {
      if (!isContention(error)) throw error;
      return this.insertPatiently(requests);
    }
  }

  find(identity: Identity): Promise<KnownRequest | undefined> {
    return this.finds.add(identity);
  }

  recognise(sent: Submission[]): Promise<Recognition[]> {
    return this.recognitions.add(sent);
  }

  private insertGroups(batch: NewRequest[][]): Promise<(Inserted[] | Promise<Inserted[]>)[]> {
    return isolate(batch, isContention, async (groups) => {
      const created = await this.insertNow(groups.flat());
      return groups.map(({ length }) => created.splice(0, length));
    });
  }

  /** One group's halves go in turn, to keep its order. */
  private async insertPatiently(group: NewRequest[]): Promise<Inserted[]> {
    const deadline = performance.now() + HELD_KEY_DEADLINE_MS;
    for (;;) {
      try {
        return await this.insertNow(group);
      } catch (error) {
        if (!isContention(error) || performance.now() > deadline) throw error;
      }
      if (group.length > 1) {
        const [first, second] = halves(group);
        return [...(await this.insertPatiently(first)), ...(await this.insertPatiently(second))];
      }
      await pause(4 * LOCK_TIMEOUT_MS);
    }
  }

  private insertNow(requests: NewRequest[]): Promise<Inserted[]> {
    return this.on.commitAtOnce({ lockTimeoutMs: LOCK_TIMEOUT_MS }, (session) =>
      insertRequests(session, this.app.name, requests),
    );
  }
}

export type Recorded = (Created & { known?: undefined }) | { known: KnownRequest };

/** Records each request, or finds the one that has its id. */
export async function record(register: Register, requests: NewRequest[]): Promise<Recorded[]> {
  if (requests.length === 0) return [];
  const created = await register.insert(requests);
  register.meter.accepted(created.filter(Boolean).length);
  return Promise.all(
    requests.map(async (request, index): Promise<Recorded> => {
      const fresh = created[index];
      if (fresh) return fresh;
      const known = await register.find(request);
      // Missing only if the key was purged between the two statements, which makes the id free again.
      return known ? { known } : ((await record(register, [request]))[0] as Recorded);
    }),
  );
}

/** Records a caller's request, or finds its first copy. Throws the refusal if it is neither new nor a duplicate. */
export async function recordOrFind(
  register: Register,
  sent: Submission,
  check: () => Promise<NewRequest>,
): Promise<Recorded> {
  const recorded = await check().then(
    async (request) => (await record(register, [request]))[0] as Recorded,
    async (refusal: unknown): Promise<Recorded> => {
      // Since the first copy was accepted, a release may have tightened the schema, and its token is spent.
      const known = await register.find(sent);
      if (!known) throw refusal;
      return { known };
    },
  );
  const { known } = recorded;
  if (known && known.fingerprint !== sent.fingerprint) throw await refuseReuse(register, known, sent);
  if (known) register.meter.duplicate('record');
  return recorded;
}

/** The refusal for a submission whose id is known with another fingerprint. */
export async function refuseReuse(register: Register, known: KnownRequest, sent: Submission): Promise<OncewardError> {
  register.meter.conflict();
  return reuseRefusal({ command: known.command, input: await readInput(register.on, known.seq) }, sent);
}
