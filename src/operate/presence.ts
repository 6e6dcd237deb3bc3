import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Postgres } from '../adapters/postgres/postgres.js';
import type { App } from '../define/app.js';
import { digestOf } from '../define/schedule.js';
import { pause } from '../flow/deadline.js';
import { tidyThrottles } from '../schedule/turns-sql.js';
import { park } from '../settle/rules.js';
import type { Settler } from '../settle/settler.js';
import type { Streaks } from '../telemetry/failure-streak.js';
import { sampleBacklog } from './counters-sql.js';
import { ownHiddenNames } from './masks.js';
import { findUnhandled, reportWorker } from './workers-sql.js';

const EVERY_MS = 10_000;
const PAGE = 256;
export const NO_WORKER_FOR_AN_HOUR = 'No worker has had this command for an hour.';

/**
 * Says which commands and throttles this worker has. It parks requests whose command has had no worker for an hour, and
 * frees those that wait for a throttle which no worker has.
 */
export async function keepReportingWorker(
  app: App,
  postgres: Postgres,
  settler: Settler,
  streaks: Streaks,
  stopping: AbortSignal,
): Promise<void> {
  const self = {
    id: randomUUID(),
    name: `${hostname()}:${process.pid}`,
    commands: [...app.commands.keys()],
    throttles: [...app.throttles.keys()],
    schedules: app.schedules.map(digestOf),
    hide: ownHiddenNames(app),
    sinks: app.sinks.map(({ name }) => name),
  };
  const streak = streaks.open({
    loop: 'presence',
    warning: 'cannot report this worker; trying again',
    pause: { baseMs: 250, maxMs: 4000 },
    unreadyAfter: 3,
  });
  while (!stopping.aborted) {
    try {
      await reportWorker(postgres, app.name, { ...self, stopped: false });
      await sampleBacklog(postgres, app.name);
      const unhandled = await findUnhandled(postgres, app.name, PAGE);
      const error = NO_WORKER_FOR_AN_HOUR;
      const changes = unhandled.map((request) => park(request, undefined, 'unhandled', { error }));
      if (changes.length > 0) await settler.store(changes);
      const freed = await tidyThrottles(postgres, app.name, PAGE);
      streak.succeeded();
      if (changes.length < PAGE && freed < PAGE) await pause(EVERY_MS, stopping);
    } catch (error) {
      await pause(streak.failed(error), stopping);
    }
  }
  await reportWorker(postgres, app.name, { ...self, stopped: true }).catch(() => undefined);
}
