import { defineApp, defineCommand, defineWorkflow } from 'onceward';
import pg from 'pg';
import { z } from 'zod';
import type { World } from '../../support/index.js';
import { PRISMA_TABLES } from '../../support/prisma/client.js';

/** A pool of the service's own, as an app would have beside Onceward's. */
export function poolOf(world: World, config: pg.PoolConfig = {}): pg.Pool {
  const pool = new pg.Pool({ connectionString: world.databaseUrl, ...config }).on('error', () => undefined);
  world.onClose(() => pool.end());
  return pool;
}

/** An app whose handler and workflow run whichever function a test gives them. */
export async function openStage(world: World, options = {}, more = {}) {
  const works = new Map<string, (context) => unknown>();
  const common = {
    input: z.null(),
    retry: { attempts: 2, baseMs: 1 },
    handle: (context) => works.get(context.requestId)(context),
  };
  const act = defineCommand({ name: 'act', concurrency: 60, ...common });
  const flow = defineWorkflow({ name: 'flow', ...common });
  await world.sql(PRISMA_TABLES);
  const once = await world.connect(defineApp({ name: 'shop', commands: [act, flow], ...more }), {
    redis: null,
    ...options,
  });
  const runner = (command) => async (work) => {
    const requestId = `r${works.size}`;
    works.set(requestId, work);
    const record = await once.execute(command, null, { requestId });
    if (record.status !== 'parked') return record;
    const { timeline } = await once.admin.history(requestId);
    return { ...record, failure: timeline.map(({ detail }) => detail).join('\n') };
  };
  const ids = async () => (await world.sql('select id from accounts order by id')).map(({ id }) => id);
  const events = async () =>
    (await world.sql('select type from onceward.events order by type')).map(({ type }) => type);
  return { once, act, run: runner(act), runWorkflow: runner(flow), ids, events };
}

/** Runs a transaction that is rolled back after `work`, and goes on. */
export function undone(service, work): Promise<unknown> {
  const undo = new Error('undo');
  return Promise.resolve(
    service.transaction(async (inner) => {
      await work(inner);
      throw undo;
    }),
  ).catch((error) => (error === undo ? undefined : Promise.reject(error)));
}

/** Resolves for all once `count` callers have come. */
export function barrier(count: number): () => Promise<void> {
  let open: () => void;
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return () => {
    if (--count === 0) open();
    return opened;
  };
}
