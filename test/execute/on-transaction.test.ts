import { randomUUID } from 'node:crypto';
import { Kysely, PostgresDialect } from 'kysely';
import { defineApp, defineCommand, defineTransition, reject } from 'onceward';
import { joinPool } from 'onceward/pg';
import pg from 'pg';
import { z } from 'zod';
import { debit, ledger, openBank, wallet } from '../support/bank.js';
import { expect, test, until, untilEqual } from '../support/index.js';

const brief = { retry: { attempts: 1 }, timeoutMs: 1000 };
const touch = defineTransition({
  ...brief,
  name: 'touch',
  input: z.string(),
  machine: wallet,
  event: 'debit',
  id: (id) => id,
  decide: ({ requestId, insert }) => insert(ledger, { requestId, amount: 0 }),
});
const book = defineCommand({
  ...brief,
  name: 'book',
  input: z.string(),
  handle: async ({ tx, requestId }) => void (await tx.insert(ledger).values({ requestId, amount: 0 })),
});

/**
 * Each row of the ledger notes the setting, the role and the transaction under which it was written. With `debit` among
 * the commands, a batch has its long timeout.
 */
async function open(world, onTransaction, options = {}, commands = [debit]) {
  const role = `tenant_${randomUUID().slice(0, 8)}`;
  const app = defineApp({
    name: 'bank',
    commands: [touch, book, ...commands],
    drizzle: { casing: 'snake_case' },
    onTransaction: onTransaction && ((start) => onTransaction({ ...start, role })),
  });
  const { effects } = await openBank(world, [], { redis: null });
  await world.sql(`create role ${role}; grant all on wallets, ledger, ledger_id_seq to ${role};
    insert into wallets select n, 'open', 0, 0 from generate_series(0, 20) n;
    alter table ledger add tenant text default nullif(current_setting('app.tenant', true), ''),
      add role text default current_user, add made_in xid8 default pg_current_xact_id()`);
  const once = await world.connect(app, { redis: null, ...options });
  /** Submits `scope:n` for the wallet `n`, before any worker runs, so that the transitions form one batch. */
  const runAll = async (command, ids) => {
    const scopeOf = (id) => ({ scope: id.split(':')[0] });
    for (const id of ids) await once.submit(command, id.split(':')[1], { requestId: id, ...scopeOf(id) });
    await once.work();
    const endingOf = async (id) => {
      const { status, lastError } = (await once.admin.history(id, scopeOf(id))).request;
      return !['queued', 'running'].includes(status) && (status === 'parked' ? lastError : status);
    };
    return Promise.all(ids.map((id) => until(() => endingOf(id))));
  };
  return { once, role, effects, runAll };
}

test.for(['its own pool', "the app's pool"])(
  'on %s, no scope of a batch sees the role or settings of another, even when it is split',
  async (whose, { world }) => {
    const pool = new pg.Pool({ connectionString: world.databaseUrl, max: 4 });
    pool.on('connect', (client) => client.query(`set app.tenant = 'default'`));
    world.onClose(() => pool.end());
    const hook = async ({ client, scope, role }) => {
      if (scope === 'local') await client.query(`set local role ${role}; set local app.tenant = 'local'`);
      if (scope === 'lasting') await client.query(`set role ${role}; set app.tenant = 'lasting'`);
    };
    const { role, runAll } = await open(world, hook, whose === 'its own pool' ? {} : { database: pool });
    // One request fails in its statement, and one only at the commit.
    await world.sql(`alter table ledger add check (request_id <> 'local:4'),
      add unique (request_id) deferrable initially deferred; insert into ledger values (-1, 'lasting:6', 0)`);
    const ids = Array.from({ length: 16 }, (_, n) => `${['local', 'plain', 'lasting', 'other'][n % 4]}:${n}`);
    const failures = { 'local:4': '23514', 'lasting:6': '23505' };
    expect(await runAll(touch, ids)).toEqual(ids.map((id) => expect.stringContaining(failures[id] ?? 'succeeded')));

    const rows = await world.sql(
      `select distinct split_part(request_id, ':', 1) as scope, tenant, role = $1 as "hasRole"
      from ledger where id > 0 order by 1`,
      [role],
    );
    const tenant = whose === 'its own pool' ? null : 'default';
    expect(rows).toEqual([
      { scope: 'lasting', tenant: 'lasting', hasRole: true },
      { scope: 'local', tenant: 'local', hasRole: true },
      { scope: 'other', tenant, hasRole: false },
      { scope: 'plain', tenant, hasRole: false },
    ]);
    expect(await world.count('ledger where id > 0')).toBe(14);
    expect(await world.count(`(select distinct made_in from ledger where request_id like 'plain%') t`)).toBe(1);
  },
);

test('without the hook, scopes share a transaction', async ({ world }) => {
  const { runAll } = await open(world, undefined);
  await runAll(touch, ['a:1', 'b:2', 'c:3']);
  expect(await world.count('(select distinct made_in from ledger) t')).toBe(1);
});

test.for([touch, book])('a hook that fails, commits or hangs fails only its own $name', async (command, { world }) => {
  let endHang = (_?: unknown) => {};
  const hung = new Promise((resolve) => {
    endHang = resolve;
  });
  let hangs = 0;
  const hooks = {
    throws: () => Promise.reject(new Error('no such tenant')),
    rejects: () => Promise.reject(reject('SUSPENDED', 'This tenant is suspended.')),
    commits: (client) => client.query('commit'),
    swallows: (client) => client.query('select 1 / 0').catch(() => undefined),
    sleeps: (client) => client.query('select pg_sleep(60)'),
    hangs() {
      hangs++;
      return hung;
    },
  };
  const { runAll, effects } = await open(world, ({ client, scope }) => hooks[scope]?.(client), {}, []);
  const expected = {
    'throws:1': 'no such tenant',
    'throws:2': 'no such tenant',
    'good:3': 'succeeded',
    'rejects:4': 'rejected',
    'commits:5': 'COMMIT is refused',
    'swallows:6': '22012',
    'sleeps:7': 'took longer',
    'hangs:8': 'took longer',
    'hangs:9': 'took longer',
    'fine:10': 'succeeded',
  };
  const endings = await runAll(command, Object.keys(expected));
  expect(endings).toEqual(Object.values(expected).map((part) => expect.stringContaining(part)));
  expect(hangs).toBe(command === touch ? 1 : 2);
  endHang();
  await untilEqual(
    () => world.count(`pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'`),
    0,
  );
  expect((await effects()).sort()).toEqual(['fine:10', 'good:3']);
});

test("under the hook's role, children are recorded, and a write that a trigger drops still fails", async ({
  world,
}) => {
  const parent = defineCommand({
    name: 'parent',
    input: z.string(),
    handle: ({ submit }) => submit('child', book, ''),
  });
  const { once, role, runAll } = await open(world, ({ client, role }) => client.query(`set local role ${role}`), {}, [
    parent,
    debit,
  ]);
  await world.sql(`create function drop_row() returns trigger language plpgsql as 'begin return null; end';
    create trigger drops before update on wallets for each row when (old.id = '2') execute function drop_row()`);
  const endings = await runAll(touch, ['a:1', 'a:2', 'a:3']);
  expect(endings).toEqual(['succeeded', expect.stringContaining('matched 0 of 1 rows'), 'succeeded']);
  expect(await once.execute(parent, '', { scope: 'a', requestId: 'parent' })).toMatchObject({ status: 'succeeded' });
  await untilEqual(() => world.count('ledger where role = $1', [role]), 3);
});

test("a joined client has the hook's role and settings, from its first use", async ({ world }) => {
  const kysely = new Kysely({ dialect: new PostgresDialect({ pool: joinPool(world.pool) }) });
  const joined = defineCommand({
    name: 'joined',
    input: z.string(),
    retry: { attempts: 1 },
    handle: async ({ requestId }) =>
      void (await kysely.insertInto('ledger').values({ request_id: requestId, amount: 0 }).execute()),
  });
  const hook = ({ client, scope, role }) =>
    client.query(`select set_config('role', $1, true), set_config('app.tenant', $2, true)`, [role, scope]);
  const { role, runAll } = await open(world, hook, {}, [joined]);
  expect(await runAll(joined, ['a:1', 'b:2'])).toEqual(['succeeded', 'succeeded']);
  expect(await world.sql('select request_id as id, tenant, role from ledger order by 1')).toEqual([
    { id: 'a:1', tenant: 'a', role },
    { id: 'b:2', tenant: 'b', role },
  ]);
});

test('a hook that is no function is refused', () => {
  expect(() => defineApp({ name: 'a', commands: [debit], onTransaction: 'set role' })).toThrow('must be a function');
});
