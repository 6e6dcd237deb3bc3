// One run of one contestant, in a process of its own. Prints its rate once the ledger has passed the check.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Pool } from 'pg';
import { openPool } from '../test/support/postgres.js';
import type { Contestant, Servers } from './contestant.js';
import { checkLedger, createTables } from './tables.js';
import { type Load, SUBMITTERS, workload } from './workload.js';

export interface Run extends Servers {
  contestant: string;
  load: Load;
  size: number;
}

async function untilLedgerHolds(pool: Pool, size: number, startedAt: number): Promise<void> {
  for (;;) {
    const count: number = (await pool.query('select count(*)::int from ledger')).rows[0].count;
    if (count >= size) return;
    // Counting takes CPU from the contestant, so it is done often only near the end.
    const remainingMs = ((performance.now() - startedAt) / (count + 1)) * (size - count);
    await sleep(Math.min(Math.max(remainingMs / 4, 5), 250));
  }
}

const { contestant, load, size, ...servers }: Run = JSON.parse(process.argv[2] ?? '');
const { debits, submissions } = workload(load, size);
const pool = openPool(servers.databaseUrl, 1);
await createTables(pool, load);
const start: Contestant = (await import(`./contestants/${contestant}.js`)).default;
const running = await start(servers);
await pool.query('checkpoint');

const startedAt = performance.now();
const unsent = submissions.values();
await Promise.all(
  Array.from({ length: SUBMITTERS }, async () => {
    for (const debit of unsent) await running.submit(debit);
  }),
);
await untilLedgerHolds(pool, size, startedAt);
const seconds = (performance.now() - startedAt) / 1000;

await running.close();
await checkLedger(pool, debits);
await pool.end();
console.log(`rate ${size / seconds}`);
