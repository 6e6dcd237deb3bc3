import { setTimeout as sleep } from 'node:timers/promises';
import type { Callers } from './callers.js';
import type { Account, Effect, Evidence, Mark, Tick, Ticking } from './checker/evidence.js';
import { OPENING_BALANCE } from './load.js';
import type { Producers } from './producers.js';
import { toDelivery } from './provider.js';
import { LEASE_MS, QUEUE, type Stage } from './stage.js';
import { EVERY_SECOND, LIMITS, RESULT_MS } from './subject/limits.js';
import { readRuns } from './subject/run-log.js';

const PAGE = 2000;
const STILL_MS = 40_000;
// A turn is held for a lease from its grant, and its run may start up to a third of a lease after that.
const KEPT_MS = (LEASE_MS * 2) / 3;

/** The time of the load and the faults. */
export type Period = Pick<Ticking, 'fromMs' | 'untilMs'>;

/** The product's own tables set the pace, and say when to look. They are no evidence. */
export const BACKLOG = `select count(*)::int as count from onceward.pending where status <> 'parked' and if_lost is null`;

/** Waits until nothing is left to do. Gives what is left if that has not shrunk for a long while. */
export async function comeToRest(
  stage: Stage,
  callers: Callers,
  producers: Producers,
  { untilMs }: Period,
): Promise<string | undefined> {
  const lastTickAwaited = `select (count(*) = 0)::int as count from ticks where "forMs" > ${untilMs - EVERY_SECOND.everyMs}`;
  const count = async (text: string): Promise<number> => (await stage.pool.query(text)).rows[0].count;
  const unknown = (): number => Number.NaN;
  let least = Number.POSITIVE_INFINITY;
  for (let shrankAt = performance.now(); ; await sleep(200)) {
    // In the order that work travels, so that none slips between two looks.
    const left = {
      callers: callers.open + producers.waiting,
      records: await stage.kafka.lag(QUEUE, QUEUE).catch(unknown),
      jobs: await producers.unfinishedJobs().catch(unknown),
      ticks: await count(lastTickAwaited).catch(unknown),
      requests: await count(BACKLOG).catch(unknown),
      events: await count('select count(*)::int from onceward.outbox').catch(unknown),
    };
    const total = Object.values(left).reduce((sum, each) => sum + each);
    if (total === 0) return undefined;
    if (total < least) [least, shrankAt] = [total, performance.now()];
    if (performance.now() - shrankAt > STILL_MS) return JSON.stringify(left);
  }
}

/** Asks once more about every request, and reads what the app, the provider and the sinks hold. */
export async function gather(
  { pool, provider, kafka, folder, freezes, everParked }: Stage,
  callers: Callers,
  period: Period,
): Promise<Evidence> {
  const { intents, misfits } = callers;
  for (let at = 0; at < intents.length; at += PAGE) {
    const page = Promise.all(intents.slice(at, at + PAGE).map((intent, index) => callers.lookUp(intent, index % 2)));
    const late = sleep(STILL_MS, 'late', { ref: false });
    if ((await Promise.race([page, late])) === 'late') throw new Error('The APIs answer no look-ups.');
  }
  const misfitMarks = await pool.query(
    `select substring(encode(body, 'escape') from 'misfit-\\d+') as mark from onceward.quarantine`,
  );
  return {
    intents,
    misfits,
    quarantined: new Set(misfitMarks.rows.map(({ mark }) => mark)),
    openingBalance: OPENING_BALANCE,
    resultMs: RESULT_MS,
    accounts: (await pool.query<Account>('select * from accounts')).rows,
    effects: (await pool.query<Effect>('select * from effects')).rows,
    marks: (await pool.query<Mark>('select * from marks order by "atMs"')).rows,
    bookings: provider.bookings,
    saidAbsent: provider.saidAbsent,
    everParked,
    deliveries: {
      webhook: provider.deliveries,
      kafka: (await kafka.read('events')).map(({ value }) => toDelivery(JSON.parse(value ?? ''))),
    },
    bulkRuns: callers.operators.bulkRuns,
    throttling: { limits: LIMITS, runs: readRuns(folder), freezes, keptMs: KEPT_MS },
    ticking: { ...period, everyMs: EVERY_SECOND.everyMs, ticks: (await pool.query<Tick>('select * from ticks')).rows },
  };
}
