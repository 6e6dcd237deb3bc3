// All that the benchmark knows of Onceward's own tables.
import { hash } from 'node:crypto';
import type { Sql } from './debit/tables.js';
import { WALLETS } from './debit/workload.js';

const SEEDED_DAYS = 6;
/** Written on a timer, whatever the load. */
const HOUSEKEEPING = ['counters', 'workers'];

async function numberFrom(sql: Sql, query: string, values: unknown[] = []): Promise<number> {
  return Number(Object.values((await sql.query(query, values)).rows[0])[0]);
}

export function seededRequest(n: number): { requestId: string; scope: string } {
  return { requestId: hash('md5', `seed-${n}`), scope: `t${n % 100}` };
}

/**
 * Clones the one finished request that is there, over six days and 100 scopes, with one in 1,000 rejected.
 * A column that is not named here keeps the value that Onceward wrote. The indexes grow row by row, as in use.
 */
export async function cloneFinished(sql: Sql, count: number): Promise<void> {
  const at = `now() - (${count} - n) * interval '${SEEDED_DAYS} days' / ${count}`;
  const varied: Record<string, string> = {
    seq: 'seq + n',
    created_at: at,
    finished_at: at,
    request_id: "md5('seed-' || n)",
    scope: "'t' || n % 100",
    entity: `'wallet:w' || 1 + n % ${WALLETS.uniform}`,
    status: "case when n % 1000 = 0 then 'rejected' else status end",
    outcome: `case when n % 1000 = 0 then '{"code":"INSUFFICIENT_FUNDS","message":"Too low."}' else outcome end`,
  };
  const clone = async (table: string): Promise<void> => {
    const { fields } = await sql.query(`select * from onceward.${table} limit 0`);
    const values = fields.map(({ name }) => varied[name] ?? `"${name}"`);
    await sql.query(`insert into onceward.${table}
      select ${values.join(', ')} from (select * from onceward.${table} limit 1) sample, generate_series(1, ${count}) n`);
  };
  await Promise.all(['keys', 'finished'].map(clone));
  await sql.query("select setval('onceward.arrival', max(seq)) from onceward.finished");
  await sql.query(`
    insert into onceward.counters (app, at, name, count)
    select (select app from onceward.keys limit 1), date_bin('10 s', now(), 'epoch') - n * interval '10 s', name, 20
    from generate_series(1, 8640) n, unnest('{accepted,succeeded,rejected,duplicates,backlog}'::text[]) name
    on conflict do nothing`);
  await sql.query('vacuum analyze onceward.keys, onceward.finished, onceward.counters');
}

/** Clones the suspended workflow that has this id, each clone in a line of its own. */
export async function cloneSuspended(sql: Sql, requestId: string, count: number): Promise<void> {
  const seq = await numberFrom(sql, 'select seq from onceward.pending where request_id = $1', [requestId]);
  const last = await numberFrom(sql, `select setval('onceward.arrival', nextval('onceward.arrival') + ${count})`);
  const varied: Record<string, string> = {
    seq: `${last - count} + n`,
    request_id: "md5('suspended-' || n)",
    line: "hashtextextended('suspended-' || n, 0)",
    fence: 'gen_random_uuid()',
    ready_at: "ready_at + n * interval '1 s'",
    due_at: "due_at + n * interval '1 s'",
    wake_at: "wake_at + n * interval '1 s'",
  };
  for (const table of ['keys', 'steps', 'pending']) {
    const { fields } = await sql.query(`select * from onceward.${table} limit 0`);
    await sql.query(`insert into onceward.${table} select ${fields.map(({ name }) => varied[name] ?? `"${name}"`)}
      from (select * from onceward.${table} where seq = ${seq}) sample, generate_series(1, ${count}) n`);
  }
  await sql.query('vacuum analyze onceward.keys, onceward.steps, onceward.pending');
  await sql.query('checkpoint');
}

/**
 * Clones the queued request that has this id, each clone in a line of its own. The clones are as a worker leaves them
 * when it has no room for them, or, with `throttle`, no turn.
 */
export async function cloneQueued(sql: Sql, requestId: string, count: number, throttle?: string): Promise<void> {
  const seq = await numberFrom(sql, 'select seq from onceward.pending where request_id = $1', [requestId]);
  const last = await numberFrom(sql, `select setval('onceward.arrival', nextval('onceward.arrival') + ${count})`);
  const at = `now() - (${count} - n) * interval '100 microseconds'`;
  const varied: Record<string, string> = {
    seq: `${last - count} + n`,
    place: `${last - count} + n`,
    request_id: "request_id || '-' || lpad(n::text, 8, '0')",
    line: "hashtextextended(request_id || '-' || n, 0)",
    fence: 'gen_random_uuid()',
    created_at: at,
    ready_at: at,
    due_at: throttle ? 'null' : at,
    untried: 'true',
    throttled_by: throttle ? `'${throttle}'` : 'null',
  };
  for (const table of ['keys', 'pending']) {
    const { fields } = await sql.query(`select * from onceward.${table} limit 0`);
    await sql.query(`insert into onceward.${table} select ${fields.map(({ name }) => varied[name] ?? `"${name}"`)}
      from (select * from onceward.${table} where seq = ${seq}) sample, generate_series(1, ${count}) n`);
  }
  await sql.query('vacuum analyze onceward.keys, onceward.pending');
  await sql.query('checkpoint');
}

/** Parks the clones of a queued request, with errors of three causes. */
export async function parkQueued(sql: Sql, requestId: string): Promise<void> {
  await sql.query(
    `update onceward.pending set status = 'parked', reason = 'exhausted', attempts = 5, due_at = null,
       last_error = (array['The ledger is down', 'Timed out', 'Refused'])[1 + seq % 3] || ' at entry ' || seq
     where starts_with(request_id, $1)`,
    [requestId],
  );
}

export function countPending(sql: Sql, command: string): Promise<number> {
  return numberFrom(sql, 'select count(*) from onceward.pending where command = $1', [command]);
}

/** How many seeded requests still have their result, and their key. */
export async function countSeeded(sql: Sql): Promise<{ results: number; keys: number }> {
  const count = (table: string): Promise<number> =>
    numberFrom(sql, `select count(*) from onceward.${table} where scope <> ''`);
  return { results: await count('finished'), keys: await count('keys') };
}

/** With indexes. The key stays as the tombstone once the result is purged. */
export async function storedBytes(sql: Sql): Promise<{ results: number; keys: number }> {
  const size = (table: string): Promise<number> =>
    numberFrom(sql, `select pg_total_relation_size('onceward.${table}')`);
  return { results: await size('finished'), keys: await size('keys') };
}

export function countRecorded(sql: Sql, requestIds: string[]): Promise<number> {
  return numberFrom(sql, 'select count(*) from onceward.keys join unnest($1::text[]) id on id = request_id', [
    requestIds,
  ]);
}

/** The function that it returns counts the rows, in any table, that were inserted or updated since. */
export async function watchWrites(sql: Sql): Promise<() => Promise<number>> {
  const mark = await numberFrom(sql, 'select pg_current_xact_id()::text');
  const { rows } = await sql.query(
    `select format('select from %I.%I where xmin::text::bigint > $1', schemaname, tablename) as written
     from pg_tables where schemaname in ('public', 'onceward') and tablename <> all($1)`,
    [HOUSEKEEPING],
  );
  return () =>
    numberFrom(sql, `select count(*) from (${rows.map((row) => row.written).join(' union all ')}) rows`, [mark]);
}
