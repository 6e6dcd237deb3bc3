import type { Worker } from '../define/once.js';
import { within } from '../flow/deadline.js';
import type { OpenAdapters } from './adapters.js';
import type { Calls } from './calls.js';
import type { Maintenance } from './maintenance.js';
import type { Servers } from './servers.js';
import type { Entrances } from './wiring.js';

const STEP_MS = 5000;

interface OpenParts {
  adapters: OpenAdapters;
  stages: Entrances;
  servers: Servers;
  calls: Calls;
  maintenance: Maintenance;
  /** It is asked once the servers have closed, since a worker may start until then. */
  worker(): Promise<Worker> | undefined;
}

/** Closes a connection from its entrances inwards, so that work under way still has all that it needs to finish. */
export async function shutDown({ adapters, stages, servers, calls, maintenance, worker }: OpenParts): Promise<void> {
  const { waiters, following, publisher } = stages;
  const { scheduler, supersessions, notices, throttles } = stages.worker;
  await servers.closeAll();
  const running = await worker()?.catch(() => undefined);
  await (running ? running.stop() : bounded(scheduler.drain(STEP_MS / 2)));
  waiters.cancel();
  following.cancel();
  await calls.close(STEP_MS);
  await bounded(supersessions.close());
  await bounded(Promise.all([notices.close(), throttles.idle()]));
  await bounded(Promise.all([publisher.close(), waiters.close(), maintenance.close()]));
  await bounded(adapters.close());
}

/** A step that fails or hangs must not keep the later ones from closing their connections. */
function bounded(step: Promise<unknown>): Promise<unknown> {
  return within(STEP_MS, 'Closing', step).catch(() => undefined);
}
