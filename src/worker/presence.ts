import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { App } from '../app/app.js';
import { pause } from '../flow/deadline.js';
import type { Settler } from '../pipeline/settle.js';
import { park } from '../pipeline/verdicts.js';
import { sampleBacklog } from '../postgres/counters.js';
import { findUnhandled } from '../postgres/due.js';
import type { Postgres } from '../postgres/postgres.js';
import { reportWorker } from '../postgres/workers.js';
import { describeError, type Logger } from '../request/log.js';

const EVERY_MS = 10_000;
const PAGE = 256;

/** Says which commands this worker has, and parks requests whose command has had no worker for an hour. */
export async function keepPresent(
  app: App,
  postgres: Postgres,
  settler: Settler,
  log: Logger,
  stopping: AbortSignal,
): Promise<void> {
  const self = { id: randomUUID(), name: `${hostname()}:${process.pid}`, commands: [...app.commands.keys()] };
  while (!stopping.aborted) {
    try {
      await reportWorker(postgres, app.name, { ...self, stopped: false });
      await sampleBacklog(postgres, app.name);
      const unhandled = await findUnhandled(postgres, app.name, PAGE);
      const error = 'No worker has had this command for an hour.';
      const changes = unhandled.map((request) => park(request, undefined, 'unhandled', { error }));
      if (changes.length > 0) await settler.conclude(changes);
      if (changes.length === PAGE) continue;
    } catch (error) {
      log.debug({ error: describeError(error) }, 'cannot report this worker');
    }
    await pause(EVERY_MS, stopping);
  }
  await reportWorker(postgres, app.name, { ...self, stopped: true }).catch(() => undefined);
}
