import { AsyncLocalStorage } from 'node:async_hooks';
import { spawnSync } from 'node:child_process';
import { once as nextEvent } from 'node:events';
import { readFileSync } from 'node:fs';
import { bullmqSource, defer, defineApp, defineCommand, kafkaSink } from 'onceward';
import { type Kit, startKit } from 'onceward/testing';
import { afterAll, beforeAll, onTestFinished, vi } from 'vitest';
import { z } from 'zod';
import { expect, ROOT, test, V8_FLAGS } from '../support/index.js';

const HOUR = 3_600_000;
let kit: Kit;
beforeAll(async () => {
  kit = await startKit();
});
afterAll(() => kit.close());

async function openWith(handle, more = {}, options = {}) {
  const job = defineCommand({ name: 'job', input: z.null(), handle, ...more });
  return { job, ...(await kit.open(defineApp({ name: 'jobs', commands: [job], ...options }))) };
}

test('each app starts on an empty database, and the one before is closed', async () => {
  const first = await openWith(() => 1);
  await first.sql('create schema own; create table own.notes (); create table notes ()');
  expect(await first.run(first.job, null, { requestId: 'r' })).toMatchObject({ result: 1 });
  const opening = openWith(() => 2);
  await expect(openWith(() => 3)).rejects.toThrow('in use');
  const second = await opening;
  expect(await second.sql(`select from pg_tables where tablename = 'notes'`)).toEqual([]);
  expect(await second.run(second.job, null, { requestId: 'r' })).toMatchObject({ result: 2 });
  await expect(first.sql('select')).rejects.toThrow('closed');
});

test('a further app uses no further AsyncLocalStorage, each of which would slow every later promise', async () => {
  const entered = vi.spyOn(AsyncLocalStorage.prototype, 'run');
  onTestFinished(() => entered.mockRestore());
  const storagesAfterRun = async () => {
    const { job, run } = await openWith(() => 1);
    await run(job, null);
    return new Set(entered.mock.contexts).size;
  };
  const first = await storagesAfterRun();
  expect(first).toBeGreaterThan(0);
  expect(await storagesAfterRun()).toBe(first);
});

test.for([
  'alter table onceward.pending add check (command is null)',
  'alter table onceward.keys rename column command to other',
  'drop table onceward.installation cascade',
  'delete from onceward.migrations',
])("Onceward's own schema is made again after: %s", async (damage) => {
  await (await openWith(() => 1)).sql(damage);
  const { job, run } = await openWith(() => 2);
  expect(await run(job, null)).toMatchObject({ result: 2 });
});

test('hours of backoff are skipped, the errors are in the log, and the last is a warning', async () => {
  const warned = nextEvent(process, 'warning');
  const retry = { attempts: 4, baseMs: HOUR, maxMs: HOUR };
  const { job, run, logs } = await openWith(() => Promise.reject(new Error('Broken')), { retry });
  expect(await run(job, null)).toMatchObject({ status: 'parked', reason: 'exhausted', attempts: 4 });
  expect(logs.filter(({ error }) => error === 'Error: Broken')).toHaveLength(4);
  expect(await warned).toMatchObject([{ name: 'Onceward', message: 'A request of job parked: Error: Broken' }]);
});

test('time passes as far as asked, for delays and deadlines alike', async () => {
  let runs = 0;
  const { job, once, advance, settle } = await openWith(() => {
    runs++;
    throw defer({ afterMs: HOUR, deadlineMs: 9.5 * HOUR });
  });
  await once.submit(job, null, { requestId: 'r', runAt: new Date(Date.now() + 2 * HOUR) });
  await advance(1.5 * HOUR);
  expect(runs).toBe(0);
  await advance(2 * HOUR);
  expect(runs).toBe(2);
  await settle({ maxSkips: 3 });
  expect(runs).toBe(5);
  await settle();
  expect(await once.lookup('r')).toMatchObject({ status: 'parked', reason: 'exhausted' });
});

test('sources and sinks need no servers, and events can be read', async () => {
  const options = { sinks: [kafkaSink({ topic: 't' })], sources: [bullmqSource({ queue: 'q', decode: () => null })] };
  const { job, run, once } = await openWith(({ emit }) => emit('done', 1), {}, options);
  const { requestId } = await run(job, null);
  expect((await once.admin.history(requestId)).events).toMatchObject([{ type: 'done', data: 1 }]);
});

test('sql inside a handler is refused, since it would wait for that handler', async () => {
  const app = await openWith(() => app.sql('select').catch(({ message }) => message));
  expect((await app.run(app.job, null)).result).toContain('one session');
});

test("the manual's example runs under node:test as CommonJS, ignores the environment, and exits", () => {
  const code = /```js\n(.*?)```/s.exec(readFileSync(`${ROOT}/docs/testing.md`, 'utf8'))[1];
  const script = code.replace(/^import (.*) from (.*);$/gm, 'const $1 = require($2);');
  const names = [
    'DATABASE_URL',
    'REDIS_URL',
    'KAFKA_BROKERS',
    'ONCEWARD_TRANSPORT',
    'ONCEWARD_LEASE_MS',
    'ONCEWARD_DRAIN_MS',
  ];
  const env = { ...process.env, ...V8_FLAGS, ...Object.fromEntries(names.map((name) => [name, 'not usable'])) };
  const args = ['--test-reporter=tap', '--input-type=commonjs', '-e', script];
  const { status, stdout, stderr } = spawnSync(process.execPath, args, {
    cwd: ROOT,
    env,
    encoding: 'utf8',
    timeout: 80_000,
  });
  expect(status, stdout + stderr).toBe(0);
  expect(stdout).toContain('# pass 1');
});
