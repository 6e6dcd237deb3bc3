// A job's id is its request's, so pg-boss drops a duplicate. Transactional workers commit a batch with its completion.
import pg from 'pg';
import { type Db, type Job, PgBoss } from 'pg-boss';
import { Batcher } from '../../src/flow/batcher.js';
import { until } from '../../test/support/until.js';
import { Callers, type Contestant } from '../debit/contestant.js';
import { APPLY_DEBITS, columnsOf, SENT } from '../debit/statements.js';
import type { Debit } from '../debit/workload.js';

const QUEUE = 'debits';
const BATCH = 500;
const WORK = { transactional: true, batchSize: BATCH, burstWhenBatchFull: true, pollingIntervalSeconds: 0.5 } as const;
const DEBIT_ONE = `
  with paid as (
    update wallets set balance = balance - $3::int, version = version + 1
    where id = $2 and status = 'open' and balance >= $3 returning id
  )
  insert into ledger select $1, id, -$3 from paid`;

interface Started {
  boss: PgBoss;
  /** Ends the workers' pause, as LISTEN/NOTIFY would, without making commits queue for the lock of NOTIFY. */
  wake(): void;
  close(): Promise<void>;
}

async function start(
  url: string,
  workers: number,
  apply: (debits: Debit[], tx: Db) => Promise<unknown>,
): Promise<Started> {
  const boss = new PgBoss({ connectionString: url, max: 10, schedule: false });
  boss.on('error', console.error);
  await boss.start();
  await boss.createQueue(QUEUE, { partition: true });
  const handle = async (jobs: Job<Debit>[], tx: Db): Promise<void> => {
    await apply(
      jobs.map(({ data }) => data),
      tx,
    );
  };
  const ids = await Promise.all(Array.from({ length: workers }, () => boss.work(QUEUE, WORK, handle)));
  const unfinished = "select from pgboss.job where state < 'completed' limit 1";
  return {
    boss,
    wake() {
      for (const id of ids) boss.notifyWorker(id);
    },
    async close() {
      await until(async () => (await boss.getDb().executeSql(unfinished)).rows.length === 0);
      await boss.stop();
    },
  };
}

/** A `send` and a statement for each command. */
export const plain: Contestant = async ({ databaseUrl }) => {
  const callers = new Callers();
  const listener = new pg.Client(databaseUrl).on('notification', ({ payload = '' }) => callers.tell(payload));
  await listener.connect();
  await listener.query('listen committed');
  const { boss, wake, close } = await start(databaseUrl, 2, async (debits, tx) => {
    // In one order, or two batches would deadlock.
    for (const { requestId, walletId, amount } of debits.sort((a, b) => a.walletId.localeCompare(b.walletId))) {
      await tx.executeSql(DEBIT_ONE, [requestId, walletId, amount]);
      // The handler does not see the commit, so Postgres has to report it.
      if (callers.has(requestId)) await tx.executeSql("select pg_notify('committed', $1)", [requestId]);
    }
  });
  const submit = (debit: Debit): Promise<void> => boss.send(QUEUE, debit, { id: debit.requestId }).then(wake);
  return { submit, complete: callers.completing(submit), close: () => close().then(() => listener.end()) };
};

/** Grouped inserts, and one set-based statement for each batch. */
export const byHand: Contestant = async ({ databaseUrl }) => {
  const { boss, wake, close } = await start(databaseUrl, 1, (debits, tx) =>
    tx.executeSql(`with debits as (${SENT}), ${APPLY_DEBITS}`, columnsOf(debits)),
  );
  const inserts = new Batcher<Debit, undefined>({ limit: BATCH }, async (debits) => {
    await boss.insert(
      QUEUE,
      // It refuses a batch that holds an id twice.
      [...new Set(debits)].map((data) => ({ id: data.requestId, data })),
    );
    wake();
    return [];
  });
  return { submit: (debit) => inserts.add(debit), close };
};
