import type { Postgres } from '../adapters/postgres/postgres.js';
import type { App } from '../define/app.js';
import {
  type Overview,
  type Sample,
  type Standing,
  TALLIES,
  type Tally,
  type UnreadQueue,
} from '../define/overview.js';
import { invalidInput } from '../request/errors.js';
import { readCounts } from './counters-sql.js';
import { readCurrentCounts } from './current-state-sql.js';
import { listSinks } from './sinks.js';

const BUCKET_MS = 10_000;
const SAMPLES = 60;
const MAX_SPAN_MS = 86_400_000;

/** What waits, runs and is parked at this moment, across all processes. */
export async function readCurrentState(app: App, postgres: Postgres): Promise<Standing> {
  const [counts, sinks] = await Promise.all([readCurrentCounts(postgres, app), listSinks(app, postgres)]);
  return { ...counts, sinks };
}

export async function overview(
  app: App,
  postgres: Postgres,
  readUnread: () => Promise<UnreadQueue[]>,
  spanMs = 3_600_000,
): Promise<Overview> {
  if (!(spanMs > 0 && spanMs <= MAX_SPAN_MS))
    throw invalidInput([{ field: 'spanMs', message: 'must be at most a day' }]);
  const [now, queues] = await Promise.all([readCurrentState(app, postgres), readUnread()]);
  const stepMs = Math.ceil(spanMs / SAMPLES / BUCKET_MS) * BUCKET_MS;
  const length = Math.ceil(spanMs / stepMs);
  const start = (Math.floor(Number(now.at) / stepMs) - length + 1) * stepMs;
  const zeros = Object.fromEntries(TALLIES.map((tally) => [tally, 0])) as Record<Tally, number>;
  const series = Array.from(
    { length },
    (_, index): Sample => ({ ...zeros, at: new Date(start + index * stepMs), backlog: null }),
  );
  for (const { at, name, count } of await readCounts(postgres, app.name, new Date(start), stepMs)) {
    const sample = series[(at - start) / stepMs];
    if (sample) sample[name as Tally | 'backlog'] = count;
  }
  const latest = series.at(-1) as Sample;
  latest.backlog = Math.max(latest.backlog ?? 0, now.backlog.count);
  return { ...now, queues, stepMs, series };
}
