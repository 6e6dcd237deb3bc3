// What an operator waits for on a large database, and whether purging keeps up with a worker at its full rate.
import { randomUUID } from 'node:crypto';
import { connect, defineApp } from 'onceward';
import { openPool, Postgres } from '../test/support/postgres.js';
import { installMissing } from '../test/support/programs.js';
import { Redis } from '../test/support/redis.js';
import { debit } from './contestants/transitions.js';
import { createTables } from './tables.js';
import { SUBMITTERS, WALLETS } from './workload.js';

const FINISHED = 1_000_000;
const TRIES = 5;
const LOAD_MS = 30_000;

installMissing(['postgres', 'redis']);
const [postgres, redis] = await Promise.all([Postgres.start({ durable: true }), Redis.start({ durable: true })]);
const pool = openPool(postgres.url);
const servers = { database: postgres.url, redis: redis.url };
const count = async (from: string): Promise<number> =>
  Number((await pool.query(`select count(*) from ${from}`)).rows[0].count);

/** Six days of requests, in 100 scopes, with one in 1,000 rejected, and a day of counters. */
async function fill(): Promise<void> {
  await pool.query(`
    create view made as select -n as seq, now() - n * interval '500 ms' as at, md5(n::text) as id, 't' || n % 100 as scope, n
      from generate_series(${FINISHED}, 1, -1) n;
    insert into onceward.keys (seq, created_at, app, scope, request_id, command, fingerprint)
      select seq, at, 'bench', scope, id, 'wallet.debit', rpad(id, 45) from made;
    insert into onceward.finished (seq, created_at, finished_at, attempts, status, app, scope, request_id, command, entity, input, outcome)
      select seq, at, at, 1, case when n % 1000 = 0 then 'rejected' else 'succeeded' end, 'bench', scope, id, 'wallet.debit',
        'wallet:w' || n % 10000, '{"amount":100,"walletId":"w1234"}', '{"balance":999999}' from made;
    insert into onceward.counters select 'bench', date_bin('10 s', now(), 'epoch') - n * interval '10 s', name, 20
      from generate_series(1, 8640) n, unnest('{accepted,succeeded,rejected,duplicates,backlog}'::text[]) name`);
  await pool.query('vacuum analyze');
  for (const table of ['keys', 'finished']) {
    const { rows } = await pool.query(`select pg_total_relation_size('onceward.${table}') as bytes`);
    console.log(`${table}: ${Math.round(rows[0].bytes / FINISHED)} bytes a request`);
  }
}

async function timePages(url: string): Promise<void> {
  const { rows } = await pool.query('select id as "requestId", scope from made where n = 777777');
  const [old] = rows;
  const dayAgo = (days: number): Date => new Date(Date.now() - days * 86_400_000);
  const pages: Record<string, [path: string, body?: object][]> = {
    'Overview, an hour': [['api/overview', {}]],
    'Overview, a day': [['api/overview', { spanMs: 86_400_000 }]],
    'Newest requests': [['api/list', {}]],
    'Find by request_id': [['api/list', { requestId: old.requestId }]],
    'Find by entity': [['api/list', { entity: 'wallet:w77' }]],
    'Find by status': [['api/list', { status: 'rejected' }]],
    'Find by scope': [['api/list', { scope: 't7' }]],
    'Find by time': [['api/list', { since: dayAgo(5), until: dayAgo(4.9) }]],
    'Find a scope with no requests': [['api/list', { scope: 'none' }]],
    'Find a command with no requests': [['api/list', { command: 'none' }]],
    'One request': [['api/history', old]],
    Inbox: [
      ['api/list', { status: 'parked' }],
      ['api/quarantine.list', {}],
      ['api/sinks.list', {}],
    ],
    Machines: [['api/app', {}]],
    '/metrics': [['metrics']],
  };
  console.log(`\n| Page | Median ms of ${TRIES} | Slowest |\n| --- | --- | --- |`);
  for (const [name, calls] of Object.entries(pages)) {
    const times: number[] = [];
    while (times.length < TRIES) {
      const startedAt = performance.now();
      for (const [path, body] of calls) {
        const post = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
        const response = await fetch(`${url}/${path}`, body && post);
        const text = await response.text();
        if (!response.ok) throw new Error(`${name}: ${text}`);
      }
      times.push(Math.round(performance.now() - startedAt));
    }
    times.sort((a, b) => a - b);
    console.log(`| ${name} | ${times[TRIES >> 1]} | ${times.at(-1)} |`);
  }
}

/** With every old request expired, the worker's own purging runs beside as much new work as it can take. */
async function racePurging(): Promise<void> {
  const once = await connect(
    defineApp({ name: 'bench', commands: [debit], retention: { resultMs: 60_000, tombstoneMs: 0 } }),
    servers,
  );
  await once.work();
  const endsAt = performance.now() + LOAD_MS;
  const submitter = async (): Promise<void> => {
    while (performance.now() < endsAt) {
      const walletId = `w${1 + Math.floor(Math.random() * WALLETS.uniform)}`;
      await once.submit(debit, { walletId, amount: 1 }, { requestId: randomUUID() });
    }
  };
  await Promise.all(Array.from({ length: SUBMITTERS }, submitter));
  await once.close();
  const [done, results, keys] = await Promise.all(
    ['ledger', 'onceward.finished where seq < 0', 'onceward.keys where seq < 0'].map(count),
  );
  const rate = (rows = 0): number => Math.round(rows / (LOAD_MS / 1000));
  console.log(
    `\nFinished ${rate(done)}/s, while purging ${rate(FINISHED - Number(results))} results/s and ${rate(FINISHED - Number(keys))} tombstones/s.`,
  );
}

try {
  await createTables(pool, 'uniform');
  const once = await connect(defineApp({ name: 'bench', commands: [debit] }), servers);
  await once.migrate();
  await fill();
  await timePages((await once.serveAdmin({ port: 0 })).url);
  await once.close();
  await racePurging();
} finally {
  await pool.end();
  await Promise.all([postgres.close(), redis.close()]);
}
