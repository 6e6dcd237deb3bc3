import { integer, pgTable, text } from 'drizzle-orm/pg-core';
import { defineApp, defineCommand, defineMachine, defineTransition, defineWorkflow } from 'onceward';
import pg from 'pg';
import { z } from 'zod';
import { describe, expect, test, until, untilEqual, type World } from '../support/index.js';
import { lackingCitus, startCitus } from './rig/citus.js';
import { startRedis } from './rig/redis.js';
import { APP, runWorkload } from './rig/workload.js';

const lack = lackingCitus();
if (lack) console.warn(lack);

const waitMs = 30_000;
const wallets = pgTable('wallets', {
  tenant: text(),
  id: text(),
  status: text(),
  balance: integer(),
  version: integer(),
});
const columns = { table: wallets, id: wallets.id, state: wallets.status, version: wallets.version };
const transitions = { move: { from: ['open'], to: 'open' } };

function transferOn(machine) {
  return defineTransition({
    name: 'transfer',
    input: z.object({ from: z.string(), to: z.string() }),
    rows: {
      from: { machine, event: 'move', id: (input) => input.from },
      to: { machine, event: 'move', id: (input) => input.to },
    },
    decide({ rows, update }) {
      update('from', { balance: rows.from.balance - 1 });
      update('to', { balance: rows.to.balance + 1 });
    },
  });
}

const transfer = transferOn(defineMachine({ name: 'wallet', ...columns, scope: wallets.tenant, transitions }));
const echo = defineCommand({ name: 'echo', input: z.string(), handle: ({ input }) => input });
const parent = defineWorkflow({
  name: 'parent',
  input: z.null(),
  signals: { go: z.null() },
  async handle({ step }) {
    const child = await step.run('child', echo, 'child', { requestId: 'child' });
    await step.waitFor('go', { on: 'go', timeoutMs: 3_600_000 });
    return child.result;
  },
});

async function open(world: World, settings = {}, options = {}) {
  const cluster = await startCitus(world, settings);
  await cluster.coordinator.sql(`
    create table wallets (tenant text, id text, status text, balance int, version int, primary key (tenant, id));
    select create_distributed_table('wallets', 'tenant');
    insert into wallets select 't' || t, 'w' || w, 'open', 0, 0 from generate_series(0, 5) t, generate_series(0, 2) w`);
  const app = defineApp({ name: 'spread', commands: [transfer, echo, parent], cacheMs: 0, ...options });
  const connect = (database = cluster.coordinator.url, own = app) => world.connect(own, { database, redis: null });
  const session = async (url = cluster.coordinator.url) => {
    const client = new pg.Client(url).on('error', () => {});
    await client.connect();
    world.onClose(() => client.end());
    return client;
  };
  return { ...cluster, app, sql: cluster.coordinator.sql, connect, session, once: await connect() };
}

describe.skipIf(lack)('Citus', () => {
  test('under load, the tables are distributed, a node is killed, and another is added', async ({ world }) => {
    const [{ coordinator, nodes, addNode, spreadOf }, redis] = await Promise.all([
      startCitus(world),
      startRedis(world),
    ]);
    const afterTables = `select create_distributed_table('wallets', 'id'), create_distributed_table('effects', 'wallet')`;
    const fault = async ({ cli, callers }) => {
      const migrating = [1, 2].map(() => cli('migrate', APP, '--distribute'));
      for (const each of migrating) expect(await each.exited({ timeoutMs: 120_000 }), each.output).toBe(0);
      await callers.untilAnswered(300);
      await nodes[0].crash();
      // Longer than a request's free interruptions would last, if a missing node were taken for its own fault.
      await until(async () => (await coordinator.sql('select from onceward.pending where interruptions > 10')).length, {
        timeoutMs: 60_000,
      });
      await nodes[0].start();
      await callers.untilAnswered(300);
      await addNode();
      await coordinator.sql(`select rebalance_table_shards(
        rebalance_strategy => 'by_shard_count', shard_transfer_mode => 'block_writes')`);
    };
    await runWorkload(world, { databaseUrl: coordinator.url, redis, afterTables, fault });

    expect(await coordinator.sql('select * from onceward.history')).toEqual(
      await coordinator.sql(`select * from onceward.history where detail like 'Interrupted%'`),
    );
    for (const table of ['onceward.keys', 'onceward.finished']) {
      const spread = await spreadOf(table);
      console.log(table, JSON.stringify(spread));
      expect(spread).toHaveLength(3);
      for (const figure of ['rows', 'bytes']) {
        const each = spread.map((node) => node[figure]);
        expect(Math.max(...each) / Math.min(...each)).toBeLessThan(1.5);
      }
      expect(await coordinator.sql(`select pg_relation_size('${table}')::int as left`)).toEqual([{ left: 0 }]);
    }
  });

  test('a reader that meets a commit half-way never answers "unknown" or "expired"', async ({ world }) => {
    // A commit that asks for the missing standby stops after its nodes have prepared, until it is cancelled.
    const settings = {
      synchronous_standby_names: 'nobody',
      synchronous_commit: 'local',
      'citus.recover_2pc_interval': '-1',
    };
    const { once, sql, nodes, connect, session, coordinator } = await open(world, settings);
    await once.migrate({ distribute: true });
    const stopping = `${coordinator.url}?options=-c%20synchronous_commit%3Don`;
    const onNodes = async (text: string) => (await Promise.all(nodes.map((node) => node.sql(text)))).flat();
    const leaveHalfWay = () =>
      until(async () => {
        const [waiting] = await sql(`select pid, query from pg_stat_activity where wait_event = 'SyncRep'`);
        if (!waiting) return false;
        const cutOff = `select pg_terminate_backend(pid, 5000) from pg_stat_activity where query like 'PREPARE TRANSACTION%'`;
        const cut = waiting.query.endsWith('commit') ? await onNodes(cutOff) : [];
        await sql(`select pg_cancel_backend(${waiting.pid})`);
        return cut.length;
      });
    const expectNoAnswer = async () => {
      const behind = { code: 'UNAVAILABLE', cause: { message: 'A node has not finished a commit yet' } };
      await expect(once.lookup('r')).rejects.toMatchObject(behind);
      await expect(once.admin.history('r')).rejects.toMatchObject(behind);
      await expect(once.submit(echo, 'hello', { requestId: 'r' })).rejects.toMatchObject({ code: 'UNAVAILABLE' });
      await sql('select recover_prepared_transactions()');
    };

    const tx = await session(stopping);
    await tx.query('begin');
    await once.submit(echo, 'hello', { requestId: 'r', tx });
    await Promise.all([tx.query('commit'), leaveHalfWay()]);
    expect(await sql('select request_id from onceward.keys')).toEqual([]);
    await expectNoAnswer();
    expect(await once.lookup('r')).toMatchObject({ status: 'queued' });

    const runner = await connect(stopping);
    await Promise.all([runner.execute(echo, 'hello', { requestId: 'r' }), leaveHalfWay()]);
    expect([await sql('select from onceward.pending'), await sql('select from onceward.finished')]).toEqual([[], []]);
    await expectNoAnswer();
    expect(await once.lookup('r')).toMatchObject({ status: 'succeeded', result: 'hello' });
    expect(await once.lookup('never')).toBeUndefined();
    // The runner's last commits would wait for the standby too.
    await coordinator.crash();
  });

  test("tenants' transfers pass a locked row and an open submit, with a role that only has the documented rights", async ({
    world,
  }) => {
    const { once, app, sql, session, coordinator } = await open(world);
    await once.migrate({ distribute: true });
    for (const statement of [
      'create role runner login',
      'grant usage on schema onceward to runner',
      'grant select, insert, update, delete on all tables in schema onceward, public to runner',
      'grant usage on all sequences in schema onceward to runner',
    ])
      await sql(statement);
    const { connect } = await import('onceward');
    const runner = await connect(app, { database: coordinator.url.replace('postgres@', 'runner@'), redis: null });
    world.onClose(() => runner.close());
    await runner.work();
    const neighbour = await session();
    await neighbour.query(`begin; select from wallets where tenant = 't0' and id = 'w0' for update`);
    await once.submit(echo, 'open', { requestId: 'open', tx: neighbour });

    const duplicate = runner.submit(echo, 'open', { requestId: 'open', waitMs }).catch((error) => error);
    const sent = Array.from({ length: 120 }, (_, n) => {
      const input = { from: `w${n % 5 ? 0 : 1}`, to: `w${n % 5 ? 1 : 0}` };
      return runner.submit(transfer, input, { requestId: `r${Math.floor(n / 6)}`, scope: `t${n % 6}`, waitMs });
    });
    for (const receipt of await Promise.all(sent.filter((_, n) => n % 6))) expect(receipt.status).toBe('succeeded');
    await neighbour.query('commit');
    for (const receipt of await Promise.all(sent)) expect(receipt).toMatchObject({ status: 'succeeded', attempts: 1 });
    await duplicate;
    expect(await runner.lookup('open', { waitMs })).toMatchObject({ result: 'open' });
    expect(await runner.lookup('never')).toBeUndefined();
    expect(await sql(`select distinct id, balance, version from wallets order by id`)).toEqual([
      { id: 'w0', balance: -12, version: 20 },
      { id: 'w1', balance: 12, version: 20 },
      { id: 'w2', balance: 0, version: 0 },
    ]);
    expect((await runner.admin.list({ requestId: 'r3' })).items).toHaveLength(6);
    expect((await runner.admin.list({ until: new Date(Date.now() + 1000), limit: 200 })).items).toHaveLength(121);
  });

  test('retention takes only what is old, and keeps the child of a waiting parent', async ({ world }) => {
    const { once, sql } = await open(world);
    await once.work();
    await once.submit(parent, null, { requestId: 'parent' });
    const ids = (kind: string) => Array.from({ length: 60 }, (_, n) => `${kind}${n}`);
    for (const requestId of ids('old')) await once.execute(echo, '', { requestId });
    await once.migrate({ distribute: true });
    for (const requestId of ids('new')) await once.execute(echo, '', { requestId });
    await until(async () => (await once.lookup('parent'))?.suspended?.for === 'signal');
    expect((await once.admin.history('parent')).children.counts).toEqual({ succeeded: 1 });

    await sql(`update onceward.finished set finished_at = '2000-01-01' where request_id not like 'new%'`);
    await once.admin.purge();
    const keys = async (where: string) =>
      (await sql(`select request_id from onceward.keys where ${where}`)).map((row) => row.request_id).sort();
    await untilEqual(() => keys('expired_at is not null'), ids('old').sort());
    await expect(once.lookup('old1')).rejects.toMatchObject({ code: 'RESULT_EXPIRED' });
    await sql(`update onceward.keys set expired_at = '2000-01-01' where expired_at is not null`);
    await once.admin.purge();
    expect(await keys('true')).toEqual([...ids('new'), 'child', 'parent'].sort());
    expect(await sql('select count(*)::int from onceward.finished')).toEqual([{ count: 61 }]);

    await once.sendSignal(parent, 'go', null, { requestId: 'parent' });
    await until(async () => (await once.lookup('parent'))?.result === 'child');
  });

  test('what cannot work is refused by name', async ({ world }) => {
    const { once, sql, connect, coordinator } = await open(world);
    const commands = [transferOn(defineMachine({ name: 'wallet', ...columns, transitions }))];
    const unscoped = await connect(coordinator.url, defineApp({ name: 'unscoped', commands }));
    await expect(unscoped.work()).rejects.toThrow(/transition transfer .* machine wallet is distributed by tenant/);

    await sql(
      `insert into onceward.workers (id, app, name, commands) values (gen_random_uuid(), 'other', 'old:1', '{}')`,
    );
    await expect(once.migrate({ distribute: true })).rejects.toThrow(/worker old:1 runs a release that cannot/);
    const oldest = () => sql('select max(oldest_code) as code from onceward.migrations');
    expect(await oldest()).toEqual([{ code: 1 }]);
    await sql('update onceward.workers set stopped = true');
    await once.migrate({ distribute: true });
    expect(await oldest()).toEqual([{ code: 5 }]);
  });
});
