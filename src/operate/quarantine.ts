import type { Admitter } from '../accept/admit.js';
import { decode } from '../accept/decode.js';
import { record } from '../accept/record-or-find.js';
import { recorderIn } from '../accept/recorder.js';
import type { Subscriptions } from '../accept/subscriptions.js';
import { type Received, unpack } from '../accept/unpack.js';
import type { Queryable } from '../adapters/postgres/driver.js';
import type { Postgres } from '../adapters/postgres/postgres.js';
import type { Admission, Page, Quarantine, QuarantineEntry, Signature } from '../define/admin.js';
import type { App } from '../define/app.js';
import { OncewardError } from '../request/errors.js';
import type { NewRequest } from '../request/stored.js';
import type { Meter } from '../telemetry/meter.js';
import { noteAction } from './history-sql.js';
import { isRowId } from './paged.js';
import { closeQuarantined, type EntryState, listQuarantined, lockQuarantined } from './quarantine-sql.js';
import { describeSigner } from './revision.js';
import { commandsWithWorkers } from './workers-sql.js';

const DECODE_WAIT_MS = 10_000;
const LOCK_TIMEOUT_MS = 3000;

/** What an operator can do with messages that could not become a request. */
export class QuarantineActions {
  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly admitter: Admitter,
    private readonly subscriptions: Subscriptions,
    private readonly meter: Meter,
  ) {}

  list(options: Parameters<Quarantine['list']>[0] = {}): Promise<Page<QuarantineEntry>> {
    return listQuarantined(this.postgres, this.app.name, { state: options.state ?? 'waiting' }, options);
  }

  async admit(id: string, options: Parameters<Quarantine['admit']>[1] = {}): Promise<Admission> {
    const { app, admitter } = this;
    const entry = await this.waiting(id);
    const { origin, truncated } = entry;
    if (truncated && !options.envelope) {
      throw new OncewardError('TOO_LARGE', 'Only the start of this message was kept. Pass the `envelope` to admit.');
    }
    const envelopes = options.envelope
      ? unpack(app, { origin, body: Buffer.from(JSON.stringify(options.envelope)) })
      : await this.readAgain(entry);
    let created: NewRequest[] = [];
    // The requests commit together with the closing of the entry, so a loser's never run and a crash leaves neither.
    const [refused] = await admitter.tryAdmit(envelopes, (requests, refusedSoFar) =>
      this.whileWaiting(id, async (transaction) => {
        const recorded = await record(recorderIn(transaction, app, this.meter), requests);
        const reusesId = recorded.some(
          (result, index) => result.kind === 'known' && result.known.fingerprint !== requests[index]?.fingerprint,
        );
        const fresh = recorded.filter((result) => result.kind === 'new');
        const detail = `entry ${id}, ${options.envelope ? 'corrected' : 'as it was sent'}`;
        await noteAction(
          transaction,
          fresh.map(({ seq }) => seq),
          'admitted',
          options,
          detail,
        );
        created = fresh.map(({ request }) => request);
        if (refusedSoFar.length === 0 && !reusesId) await closeQuarantined(transaction, id, 'admitted', options);
        return recorded;
      }),
    );
    if (refused) throw new OncewardError(refused.code, refused.reason);
    const served = await commandsWithWorkers(this.postgres, app.name).catch(() => undefined);
    return {
      requests: created.map(({ requestId, scope, command }) => {
        return { requestId, scope, command, hasWorker: served?.includes(command) ?? null };
      }),
      duplicates: envelopes.length - created.length,
    };
  }

  discard(id: string, options: Signature = {}): Promise<void> {
    return this.whileWaiting(id, (transaction) => closeQuarantined(transaction, id, 'discarded', options));
  }

  /** Runs `work` under the entry's row lock, unless someone has closed the entry first. */
  private whileWaiting<Value>(id: string, work: (transaction: Queryable) => Promise<Value>): Promise<Value> {
    return this.postgres.transaction({ lockTimeoutMs: LOCK_TIMEOUT_MS }, async (session) => {
      requireWaiting(isRowId(id) ? await lockQuarantined(session, this.app.name, id) : undefined);
      return work(session);
    });
  }

  private async readAgain({ origin, body, source: from }: QuarantineEntry): Promise<Received[]> {
    const { app, subscriptions } = this;
    if (!from) return unpack(app, { origin, body });
    const source = subscriptions.source(from.name);
    if (!source) {
      throw new OncewardError(
        'NOT_APPLICABLE',
        `This process lacks the source ${from.name}. Declare it on the app, or pass an envelope.`,
      );
    }
    return decode(app, source, { origin, body, labels: from.labels }, AbortSignal.timeout(DECODE_WAIT_MS));
  }

  private async waiting(id: string): Promise<QuarantineEntry> {
    const { app, postgres } = this;
    const page = isRowId(id) ? await listQuarantined(postgres, app.name, { id }, { limit: 1 }) : undefined;
    return requireWaiting(page?.items[0]);
  }
}

function requireWaiting<Entry extends EntryState>(entry: Entry | undefined): Entry {
  if (!entry) throw new OncewardError('REQUEST_NOT_FOUND', 'There is no such entry in quarantine.');
  if (entry.state === 'waiting') return entry;
  throw new OncewardError('NOT_APPLICABLE', `This entry was ${entry.state} already${describeSigner(entry)}.`);
}
