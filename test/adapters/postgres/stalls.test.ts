import { defineApp, defineCommand } from 'onceward';
import pg from 'pg';
import { z } from 'zod';
import { expect, test } from '../../support/index.js';

const LEASE_MS = 1000;
const later = defineCommand({ name: 'later', input: z.null(), handle: () => 'ran' });
const app = defineApp({ name: 'shop', commands: [later] });
const blockPastLease = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1.5 * LEASE_MS);

/** A pool whose process can be made to stall once, just after Postgres has begun a transaction. */
function stallingPool(world) {
  const pool = new pg.Pool({ connectionString: world.databaseUrl });
  world.onClose(() => pool.end());
  let armed = false;
  pool.on('connect', ({ connection }) =>
    connection.on('readyForQuery', ({ status }) => {
      if (!armed || status !== 'T') return;
      armed = false;
      blockPastLease();
    }),
  );
  return { pool: pool.on('error', () => {}), stallNext: () => (armed = true) };
}

test.for(['reschedule', 'cancel'])(
  'a caller who stalls for a lease inside %s is told UNAVAILABLE, and may repeat it',
  async (verb, { world }) => {
    const { pool, stallNext } = stallingPool(world);
    const once = await world.connect(app, { database: pool, redis: null, leaseMs: LEASE_MS });
    await once.submit(later, null, { requestId: 'r', runAt: new Date(Date.now() + 3_600_000) });
    const act = () => (verb === 'cancel' ? once.admin.cancel('r') : once.reschedule('r', { runAt: new Date(0) }));
    stallNext();
    await expect(act()).rejects.toMatchObject({ code: 'UNAVAILABLE', cause: { code: '25P03' } });
    expect((await act()).status).toBe(verb === 'cancel' ? 'cancelled' : 'queued');
  },
);

test("a guard passes on the same error from the user's own connection", async ({ world }) => {
  const once = await world.connect(app);
  const own = Object.assign(new Error('Idle for too long'), { code: '25P03' });
  await expect(once.guard({ requestId: 'g', input: null }, () => Promise.reject(own))).rejects.toBe(own);
});
