import { insertRequests } from '../accept/record-sql.js';
import { overlaps, type TickRecorder } from '../accept/ticks/recorder.js';
import type { ScheduleRow } from '../accept/ticks/schedules-sql.js';
import { lockSchedule, readPosition, selectSchedules, setLastTick } from '../accept/ticks/schedules-sql.js';
import type { ScheduleStore } from '../accept/ticks/store.js';
import { connectionOf } from '../adapters/orms/connection.js';
import type { Queryable } from '../adapters/postgres/driver.js';
import type { Postgres } from '../adapters/postgres/postgres.js';
import type { App } from '../define/app.js';
import type { OuterTransaction } from '../define/database.js';
import type { Page } from '../define/pages.js';
import type { AdminSchedules, ScheduleFilter, ScheduleRecord, Schedules } from '../define/schedule-api.js';
import type { Clock } from '../flow/clock.js';
import { OncewardError } from '../request/errors.js';
import { checkScope } from '../request/identity.js';
import { storableText } from '../request/log.js';
import type { RequestRecord } from '../request/record.js';
import type { KnownRequest } from '../request/stored.js';
import { tickId } from '../request/tick-id.js';
import { findRequests } from '../results/find-sql.js';
import { toRecord } from '../results/public-record.js';
import { noteAction } from './history-sql.js';
import { HiddenFields } from './masks.js';
import { paged } from './paged.js';

const LOCK_WAIT_MS = 5000;

type WhenReady = <Value>(work: () => Promise<Value>, tx?: OuterTransaction) => Promise<Value>;

/** The calls of `once.schedules` and of `once.admin.schedules`. */
export class ScheduleCalls {
  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly store: ScheduleStore,
    private readonly recorder: TickRecorder,
    private readonly clock: Clock,
    private readonly schedulePut: () => void,
  ) {}

  forApp(whenReady: WhenReady): Schedules {
    const { store } = this;
    const on = (tx: OuterTransaction | undefined): Queryable => (tx ? connectionOf(tx) : this.postgres);
    return {
      put: async (given: Parameters<ScheduleStore['check']>[0], { tx }: { tx?: OuterTransaction | undefined } = {}) => {
        const schedule = await store.check(given);
        const row = await whenReady(() => store.put(on(tx), schedule), tx);
        this.schedulePut();
        return toScheduleRecord(row);
      },
      remove: async (name, { scope, tx } = {}) => {
        const key = store.keyOf(name, scope);
        return whenReady(() => store.remove(on(tx), key), tx);
      },
      list: (filter = {}) => whenReady(() => this.list(filter)),
    };
  }

  forOperators(whenReady: WhenReady): AdminSchedules {
    const listMasked = async (filter: ScheduleFilter): Promise<Page<ScheduleRecord>> => {
      const [{ items, next }, hidden] = await Promise.all([
        this.list(filter),
        HiddenFields.read(this.postgres, this.app),
      ]);
      const hide = (record: ScheduleRecord): ScheduleRecord => {
        const mask = hidden.maskFor(record.command).learn(record.input);
        return { ...record, input: mask.value(record.input) };
      };
      return { items: items.map(hide), next };
    };
    return {
      list: (filter = {}) => whenReady(() => listMasked(filter)),
      fire: (name, options = {}) => whenReady(() => this.fire(name, options)),
    };
  }

  private async list(filter: ScheduleFilter): Promise<Page<ScheduleRecord>> {
    const scope = filter.scope === undefined ? undefined : checkScope(filter.scope, false);
    const name = filter.name === undefined ? undefined : storableText(String(filter.name));
    const { items, next } = await paged<ScheduleRow>(
      filter,
      ({ id }) => id,
      (range) => selectSchedules(this.postgres, this.app.name, { scope, name }, range),
    );
    return { items: items.map(toScheduleRecord), next };
  }

  private async fire(
    name: string,
    options: NonNullable<Parameters<AdminSchedules['fire']>[1]>,
  ): Promise<RequestRecord> {
    const { app } = this;
    const key = this.store.keyOf(name, options.scope);
    const record = await this.postgres.transaction({ timeoutMs: LOCK_WAIT_MS }, async (session) => {
      await session.confirm();
      const schedule = await lockSchedule(session, app.name, key);
      if (!schedule) {
        const where = key.scope === '' ? 'that has no scope' : 'in this scope';
        throw new OncewardError('REQUEST_NOT_FOUND', `There is no schedule named ${name} ${where}.`);
      }
      if (overlaps(schedule)) {
        throw new OncewardError('NOT_APPLICABLE', `The last tick of ${name} is still under way, and none may overlap.`);
      }
      const now = this.clock.toDate((await readPosition(session, app.name, key)).databaseMs).getTime();
      const request = (await this.recorder.tickMaker(schedule))(now);
      const [created] = await insertRequests(session, app.name, [request]);
      if (!created) throw new OncewardError('NOT_APPLICABLE', `The schedule ${name} has fired at this very moment.`);
      await setLastTick(session, app.name, key, now);
      await noteAction(session, [created.seq], 'fired', options, name);
      return toRecord((await findRequests(session, app, [request]))[0] as KnownRequest);
    });
    this.recorder.announce(1);
    return record;
  }
}

function toScheduleRecord(row: ScheduleRow): ScheduleRecord {
  const { name, scope, cron, timeZone, missed, overlap, command, defined, lastAt, lastStatus } = row;
  const scheduledFor = lastAt === null ? null : new Date(lastAt);
  const unserved = defined ? 'No live worker defines it.' : `No live worker has the command ${command}.`;
  return {
    ...{ name, scope, cron, timeZone, missed, overlap, command },
    input: JSON.parse(row.input),
    origin: defined ? 'defined' : 'put',
    lastTick: scheduledFor && { requestId: tickId(name, scheduledFor), scheduledFor, status: lastStatus },
    nextTickAt: new Date(row.nextAt),
    problem: row.problem ?? (row.served ? null : unserved),
  };
}
