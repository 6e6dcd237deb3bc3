import { connect as connectTo, createServer } from 'node:net';
import { type Cli, expect, test, until, untilEqual } from '../support/index.js';
import { Redis } from '../support/redis.js';
import { fragile, transition } from './app.js';
import { envelope, LONG_LEASE_MS, openStage, PASS_GATE, patiently, range, waitMs } from './stage.js';

const ADMIN = { ONCEWARD_ADMIN_PORT: '0' };
const readiness = (worker: Cli) => async () => (await fetch(`${worker.adminUrl}/readyz`)).status;

test.for([
  ['stop', 'with Redis'],
  ['crash', 'without Redis'],
] as const)('after a Postgres %s, work resumes and has used no attempt, %s', async ([how, mode], { world }) => {
  const postgres = await world.ownPostgres();
  const stage = await openStage(world, { mode, leaseMs: 1000 });
  const worker = await stage.spawn(ADMIN);
  for (const n of range(12))
    await stage.once.submit(fragile, { wallet: `w${n % 4}`, sql: PASS_GATE }, { requestId: `r${n}` });
  await stage.atGate(4);

  await postgres[how]();
  await untilEqual(readiness(worker), 503);
  await expect(stage.once.submit(fragile, { wallet: 'w0' }, { requestId: 'refused' })).rejects.toMatchObject({
    code: 'UNAVAILABLE',
  });
  if (mode === 'with Redis') await world.producer('races').send(envelope('raw', 'fragile', { wallet: 'w9' }));
  // The outage outlasts the lease, so that every claim expires.
  await worker.waitForLog('could not finish a run; left to the sweeper');
  await postgres.start();
  await until(stage.openGate);

  const expected = mode === 'with Redis' ? 13 : 12;
  await untilEqual(() => world.count('onceward.finished'), expected, patiently);
  expect(await world.count(`onceward.finished where status = 'succeeded' and attempts = 1`)).toBe(expected);
  expect(await world.count('effects')).toBe(expected);
  await untilEqual(readiness(worker), 200);
});

test.for(['read-only', 'stopped', 'silent'])(
  'with Redis %s, requests run once without waiting for a lease',
  async (fault, { world }) => {
    const stage = await openStage(world, { leaseMs: LONG_LEASE_MS });
    const proxy = await world.proxy(world.redisUrl);
    const env = { REDIS_URL: proxy.url };
    const [once, ...workers] = await Promise.all([
      stage.connect(undefined, { redis: proxy.url }),
      stage.spawn(env),
      stage.spawn(env),
    ]);
    const send = (n: number) =>
      once.submit(n % 2 ? 'fragile' : 'transition', { wallet: `w${n % 5}` }, { requestId: `r${n}`, waitMs });
    const before = await send(0);
    await untilEqual(() => world.redis.call('KEYS', '*:lock:*'), []);

    if (fault === 'stopped') await world.redis.stop();
    else if (fault === 'silent') proxy.stall();
    else {
      const primary = await Redis.start();
      world.onClose(() => primary.close());
      await world.redis.call('REPLICAOF', '127.0.0.1', primary.port);
      await expect(world.redis.call('SET', 'probe', 1)).rejects.toThrow('READONLY');
    }
    const receipts = await Promise.all(range(150).map((n) => send(n % 50)));
    expect(receipts.filter(({ status, attempts }) => status !== 'succeeded' || attempts !== 1)).toEqual([]);
    expect(receipts[0]).toEqual({ ...before, replayed: true });
    expect([await world.count('effects'), await world.count('wallets where balance = 10')]).toEqual([50, 5]);
    await until(() => workers.some(({ output }) => output.includes('Redis is not usable')));
    expect(await Promise.all(workers.map((worker) => worker.terminate()))).toEqual([0, 0]);
    proxy.restore();
  },
);

test('an idle worker is not ready while Redis is away, and takes jobs again when it is back', async ({ world }) => {
  const { spawn, effects } = await openStage(world, { leaseMs: LONG_LEASE_MS });
  const worker = await spawn(ADMIN);
  await untilEqual(readiness(worker), 200);
  await world.redis.stop();
  await untilEqual(readiness(worker), 503);
  // Longer than BullMQ's blocking read, which is five seconds and one of grace.
  const backAt = performance.now() + 7000;
  const seen = new Set<number>();
  await until(async () => seen.add(await readiness(worker)()) && performance.now() > backAt);
  expect([...seen]).toEqual([503]);

  await world.redis.start();
  const ids = range(10).map((n) => `r${n}`);
  await world.producer('races').send(...ids.map((id) => envelope(id, 'handler', { wallet: 'w0' })));
  await untilEqual(async () => (await effects()).sort(), ids, { timeoutMs: 20_000 });
  await untilEqual(readiness(worker), 200);
});

test.for([
  ['makes its transaction read-only', 'set transaction read only'],
  ['cannot reach a foreign server', 'do $$ begin raise sqlclient_unable_to_establish_sqlconnection; end $$'],
  ['misses a file', 'do $$ begin raise undefined_file; end $$'],
  ['needs too much memory', 'do $$ begin raise out_of_memory; end $$'],
])('a handler that %s is no outage, and parks', async ([, sql], { world }) => {
  const { once, starts } = await openStage(world);
  const record = await once.execute(fragile, { wallet: 'w0', sql }, { requestId: 'r', waitMs: 10_000 });
  expect(record).toMatchObject({ status: 'parked', reason: 'exhausted' });
  expect(await starts()).toBe(1);
});

test('a full disk uses no attempt', async ({ world }) => {
  const { once } = await openStage(world);
  const sql = `do $$ begin if currval('starts') < 3 then raise disk_full; end if; end $$`;
  expect(await once.execute(fragile, { wallet: 'w0', sql }, { requestId: 'r' })).toMatchObject({
    status: 'succeeded',
    attempts: 1,
  });
});

test('a Postgres that is read-only for a while uses no attempt', async ({ world }) => {
  const postgres = await world.ownPostgres();
  const { once, outcome, effects } = await openStage(world, { leaseMs: 500 });
  await once.submit(fragile, { wallet: 'w0' }, { requestId: 'r' });
  const readOnly = async (value: string) => {
    await world.sql(`alter system set default_transaction_read_only = ${value}`);
    await world.sql('select pg_reload_conf()');
    await untilEqual(() => world.sql('show transaction_read_only'), [{ transaction_read_only: value }]);
  };
  await readOnly('on');
  await once.work();
  await until(() => world.logs.some(({ msg }) => msg === 'could not finish a run; left to the sweeper'));
  expect(postgres.describe()).toContain('read-only transaction');
  await readOnly('off');
  expect(await outcome('r')).toMatchObject({ status: 'succeeded', attempts: 1 });
  expect(await effects()).toEqual(['r']);
});

test('a connection that is lost in the middle of a handler uses no attempt', async ({ world }) => {
  const { once, atGate, openGate, outcome, starts, effects } = await openStage(world);
  await once.work();
  await once.submit(fragile, { wallet: 'w0', sql: PASS_GATE }, { requestId: 'r' });
  await atGate(1);
  await world.sql(`select pg_terminate_backend(pid, 10000) from pg_stat_activity
                   where datname = current_database() and wait_event = 'PgSleep'`);
  await openGate();
  expect(await outcome('r')).toMatchObject({ status: 'succeeded', attempts: 1 });
  expect([await starts(), await effects()]).toEqual([2, ['r']]);
});

test('a session that is terminated as it opens does not end the process', async ({ world }) => {
  const fields = 'SFATAL\0C57P01\0Mterminating connection due to administrator command\0\0';
  const fatal = Buffer.concat([Buffer.from([69, 0, 0, 0, fields.length + 4]), Buffer.from(fields)]);
  const url = new URL(world.databaseUrl);
  let terminated = 0;
  let terminating = false;
  // The first "ready for query" and the termination then come in one packet, before anyone can await the client.
  const relay = createServer((near) => {
    const far = connectTo(Number(url.port), url.hostname);
    let opened = false;
    for (const socket of [near, far]) socket.on('error', () => {}).on('close', () => far.destroy() && near.end());
    near.pipe(far).on('data', (bytes) => {
      const opens = !opened && bytes.toString('latin1').endsWith('Z\0\0\0\x05I');
      opened ||= opens;
      if (opens && terminating && ++terminated) near.end(Buffer.concat([bytes, fatal]));
      else near.write(bytes);
    });
  }).listen(0, '127.0.0.1');
  world.onClose(() => relay.close());
  const stage = await openStage(world);
  const worker = await stage.spawn({ DATABASE_URL: world.databaseUrl.replace(url.port, relay.address().port) });
  terminating = true;
  await world.sql(`select pg_terminate_backend(pid) from pg_stat_activity
    where datname = current_database() and application_name = 'onceward'`);
  await until(() => terminated >= 3 || worker.exit !== undefined);
  expect(worker.exit).toBeUndefined();
  terminating = false;
  await until(() => stage.once.submit(transition, { wallet: 'w0' }, { requestId: 'after' }));
  await untilEqual(stage.effects, ['after']);
});
