import { once as event } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, test, until, untilEqual, type World } from '../support/index.js';
import { envelope, LONG_LEASE_MS, MODES, openStage, PASS_GATE, patiently, range } from './stage.js';
import app from './takeover-app.js';

const APP = fileURLToPath(new URL('./takeover-app.ts', import.meta.url));
const TOOK_OVER = 'a worker has died; took over its requests';

/** No lease ends within a test, so whatever moves has been taken over. */
async function open(world: World, mode: (typeof MODES)[number] = 'with Redis') {
  const stage = await openStage(world, { mode, leaseMs: LONG_LEASE_MS });
  await world.sql('create table passed (request_id text, point text, pid int)');
  const env = { ONCEWARD_LEASE_MS: String(LONG_LEASE_MS), ...(mode === 'without Redis' && { REDIS_URL: undefined }) };
  const spawn = (more = {}) => world.spawn('work', APP, { ...env, ...more });
  const passed = async () =>
    (await world.sql('select request_id, point from passed order by 1, 2')).map(
      (row) => `${row.request_id} ${row.point}`,
    );
  /** Another worker's death is noticed, so there has been time to misjudge any that was away before. */
  const outlastOneDeath = async (watcher) => {
    await (await spawn()).kill();
    await watcher.waitForLog(TOOK_OVER);
    return watcher.logs.filter(({ msg }) => msg === TOOK_OVER).reduce((sum, { workers }) => sum + workers, 0);
  };
  return { ...stage, once: await stage.connect(app), spawn, passed, outlastOneDeath };
}

test.for(MODES)("a dead worker's requests run elsewhere, but not its call in doubt, %s", async (mode, { world }) => {
  const { once, spawn, passed, effects, outcome } = await open(world, mode);
  const doomed = await spawn({ HOLDS: '1' });
  for (const n of range(3)) await once.submit('held', {}, { requestId: `h${n}` });
  await once.submit('flow', { stopsIn: 'body' }, { requestId: 'body' });
  await once.submit('flow', { stopsIn: 'call' }, { requestId: 'call' });
  await untilEqual(async () => (await passed()).length, 4);
  await spawn();
  await doomed.kill();

  for (const id of ['h0', 'h1', 'h2', 'body']) expect((await outcome(id))?.status).toBe('succeeded');
  expect((await effects()).sort()).toEqual(['body', 'h0', 'h1', 'h2']);
  expect(await once.lookup('body')).toMatchObject({ attempts: 2 });
  expect(await once.lookup('call')).toMatchObject({ status: 'running', attempts: 1 });
  expect((await passed()).filter((point) => point.startsWith('call'))).toEqual(['call call']);
});

test('a worker that starts after the death takes over, and so does one that meets a running statement', async ({
  world,
}) => {
  const { once, spawn, atGate, openGate, effects, outcome } = await open(world);
  const doomed = await spawn();
  await once.submit('handler', { wallet: 'w0', sql: PASS_GATE }, { requestId: 'first' });
  await atGate(1);
  await doomed.kill();
  await (await spawn()).waitForLog(TOOK_OVER);
  await once.submit('handler', { wallet: 'w0' }, { requestId: 'second' });
  await openGate();
  expect((await outcome('second'))?.result).toEqual({ balance: 2 });
  expect(await effects()).toEqual(['first', 'second']);
});

test('a job that a dead worker had taken, and not recorded, is delivered again', async ({ world }) => {
  const { spawn, effects, outcome } = await open(world);
  const doomed = await spawn({ ENDING: 'die' });
  await world.producer('races').send(envelope('job', 'shared', { wallet: 'w0' }));
  await doomed.exited();
  await spawn();
  expect((await outcome('job'))?.status).toBe('succeeded');
  expect(await effects()).toEqual(['job']);
});

test("a dead worker's guard keeps its lease", async ({ world }) => {
  const { once, spawn, connect } = await open(world);
  const proxy = await world.proxy(world.databaseUrl);
  const owner = await connect(app, { database: proxy.url });
  await owner.work({ drainMs: 0 });
  const watcher = await spawn();
  const ending = new AbortController();
  const guarded = owner
    .guard({ requestId: 'guard', onCrash: 'rerun' }, () => event(ending.signal, 'abort').then(() => null))
    .catch(() => {});
  await until(async () => (await once.lookup('guard'))?.status === 'running');
  proxy.refuse();
  await watcher.waitForLog(TOOK_OVER);
  expect(await once.lookup('guard')).toMatchObject({ status: 'running', attempts: 1 });
  proxy.restore();
  ending.abort();
  await guarded;
});

test.for(['frozen', 'cut off'])('a worker that is %s keeps its lease', async (fault, { world }) => {
  const { once, spawn, passed, openGate, outcome, outlastOneDeath } = await open(world);
  const proxy = await world.proxy(world.databaseUrl);
  const silent = await spawn({ HOLDS: '1', DATABASE_URL: proxy.url });
  await once.submit('flow', { stopsIn: 'body' }, { requestId: 'body' });
  await untilEqual(passed, ['body body']);
  const watcher = await spawn();
  if (fault === 'frozen') silent.freeze();
  else proxy.stall();
  expect(await outlastOneDeath(watcher)).toBe(1);
  expect(await passed()).toEqual(['body body']);

  silent.thaw();
  proxy.restore();
  await openGate();
  expect(await outcome('body')).toMatchObject({ status: 'succeeded', attempts: 1 });
});

test('a restart of Postgres and Redis is not taken for a death', async ({ world }) => {
  const postgres = await world.ownPostgres();
  const { once, spawn, passed, outlastOneDeath } = await open(world);
  const late = await spawn({ HOLDS: '1' });
  await once.submit('flow', { stopsIn: 'body' }, { requestId: 'body' });
  await untilEqual(passed, ['body body']);
  const watcher = await spawn();
  // It stands for a worker that is slow to connect again.
  late.freeze();
  await Promise.all([postgres.crash(), world.redis.crash()]);
  await Promise.all([postgres.start(), world.redis.start()]);
  const sinceRestart = 'onceward.holders where server_started_at = pg_postmaster_start_time()';
  await untilEqual(() => world.count(sinceRestart), 1, patiently);
  expect(await outlastOneDeath(watcher)).toBe(1);
  expect(await passed()).toEqual(['body body']);
});

test('a wrong guess makes no second call and no second effect', async ({ world }) => {
  const { once, spawn, passed, openGate, effects, outcome } = await open(world);
  const misjudged = await spawn({ HOLDS: '1' });
  await once.submit('flow', { stopsIn: 'body' }, { requestId: 'body' });
  await once.submit('held', {}, { requestId: 'handler' });
  await untilEqual(passed, ['body body', 'handler handler']);
  misjudged.freeze();
  await world.sql(`select pg_terminate_backend(pid) from pg_locks join pg_database d on d.oid = database
    where datname = current_database() and locktype = 'advisory' and objsubid = 2 and mode = 'ShareLock'`);
  await spawn();
  expect((await outcome('body'))?.status).toBe('succeeded');

  misjudged.thaw();
  await openGate();
  expect((await outcome('handler'))?.status).toBe('succeeded');
  expect(await misjudged.terminate()).toBe(0);
  expect(await passed()).toEqual(['body body', 'body body', 'body call', 'handler handler']);
  expect(await effects()).toEqual(['handler', 'body']);
});

test('a worker that stops in order has not died', async ({ world }) => {
  const { spawn, outlastOneDeath } = await open(world);
  const [watcher, leaver] = await Promise.all([spawn(), spawn()]);
  expect(await leaver.terminate()).toBe(0);
  expect(await outlastOneDeath(watcher)).toBe(1);
});
