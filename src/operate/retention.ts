import type { Postgres } from '../adapters/postgres/postgres.js';
import type { App } from '../define/app.js';
import type { Purged } from '../define/overview.js';
import { pause } from '../flow/deadline.js';
import type { Logger } from '../request/log.js';
import type { Streaks } from '../telemetry/failure-streak.js';
import {
  type Purge,
  purgeBulkActions,
  purgeClosedQuarantine,
  purgeCounters,
  purgeFreedGuards,
  purgeOrphanedEvents,
  purgePauseLog,
  purgeResults,
  purgeStraySignals,
  purgeSupersessions,
  purgeTombstones,
  purgeWaitingQuarantine,
  purgeWorkers,
} from './retention-sql.js';

const BATCH = 2000;
const FIRST_MS = 2000;
const EVERY_MS = 15_000;
const IDLE_MS = 60_000;
const DAY_MS = 86_400_000;

/** Removes all that has outlived its time. The kinds take turns, a small batch each, so that none is starved. */
export async function purgeExpired(app: App, postgres: Postgres, stopping?: AbortSignal): Promise<Purged> {
  const { resultMs, tombstoneMs } = app.retention;
  const olderThan = (purge: Purge, ageMs: number) => (): Promise<number> => purge(postgres, app.name, ageMs, BATCH);
  const unfinished = new Set<[() => Promise<number>, (keyof Purged)?]>([
    [olderThan(purgeResults, resultMs), 'results'],
    [olderThan(purgeTombstones, tombstoneMs), 'tombstones'],
    [olderThan(purgeFreedGuards, resultMs + tombstoneMs), 'tombstones'],
    [olderThan(purgeClosedQuarantine, resultMs), 'quarantined'],
    [olderThan(purgeWaitingQuarantine, resultMs + tombstoneMs), 'quarantined'],
    [olderThan(purgeBulkActions, 30 * DAY_MS)],
    [olderThan(purgePauseLog, resultMs + tombstoneMs)],
    [olderThan(purgeSupersessions, Math.max(resultMs, 30 * DAY_MS))],
    [olderThan(purgeStraySignals, resultMs)],
    [olderThan(purgeCounters, DAY_MS + 3_600_000)],
    [olderThan(purgeWorkers, DAY_MS)],
    [() => purgeOrphanedEvents(postgres, BATCH)],
  ]);
  const purged: Purged = { results: 0, tombstones: 0, quarantined: 0 };
  while (unfinished.size > 0 && !stopping?.aborted) {
    for (const entry of unfinished) {
      const [purge, kind] = entry;
      const count = await purge();
      if (kind) purged[kind] += count;
      if (count < BATCH) unfinished.delete(entry);
    }
  }
  return purged;
}

export async function keepPurging(
  app: App,
  postgres: Postgres,
  log: Logger,
  streaks: Streaks,
  stopping: AbortSignal,
): Promise<void> {
  const pauses = { baseMs: EVERY_MS, maxMs: 8 * EVERY_MS };
  const streak = streaks.open({ loop: 'retention', warning: 'cannot purge; trying again', pause: pauses });
  // The first pause is short, and keeps a process that starts from purging before it serves.
  for (let waitMs = FIRST_MS; ; ) {
    await pause(waitMs, stopping, { ref: false });
    if (stopping.aborted) return;
    try {
      const purged = await purgeExpired(app, postgres, stopping);
      const any = Object.values(purged).some(Boolean);
      if (any) log.debug(purged, 'purged');
      streak.succeeded();
      waitMs = any ? EVERY_MS : Math.max(EVERY_MS, Math.min(IDLE_MS, app.retention.resultMs));
    } catch (error) {
      waitMs = streak.failed(error);
    }
  }
}
