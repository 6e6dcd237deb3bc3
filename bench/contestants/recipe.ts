// What a team writes by hand: a BullMQ job per command, a Redis cache and lock, and a transaction with a unique row.
import { randomUUID } from 'node:crypto';
import { DelayedError, type Job, Queue, Worker } from 'bullmq';
import { eq } from 'drizzle-orm';
import { drizzle, type NodePgDatabase } from 'drizzle-orm/node-postgres';
import { pgTable, text } from 'drizzle-orm/pg-core';
import { Redis } from 'ioredis';
import pg from 'pg';
import { until } from '../../test/support/until.js';
import { Callers, type Running } from '../debit/contestant.js';
import { enter, transfer, withdraw } from '../debit/statements.js';
import type { Debit } from '../debit/workload.js';
import type { Servers } from '../harness/suite.js';

const CONCURRENCY = 64;
const POOL_SIZE = 10;
const UNIQUE_VIOLATION = '23505';
const RELEASE = `if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end`;

const processed = pgTable('processed', {
  requestId: text('request_id').primaryKey(),
  result: text('result').notNull(),
});

async function debitOnce(db: NodePgDatabase, debit: Debit): Promise<string> {
  const { requestId } = debit;
  try {
    return await db.transaction(async (tx) => {
      const row = await (debit.to ? transfer : withdraw)(tx, debit);
      if (row && !debit.to) await enter(tx, debit);
      const result = JSON.stringify(row ?? { refused: true });
      // Last, so that one statement both claims the id and stores the result.
      await tx.insert(processed).values({ requestId, result });
      return result;
    });
  } catch (error) {
    if ((error as { cause?: { code?: string } }).cause?.code !== UNIQUE_VIOLATION) throw error;
    const [first] = await db.select().from(processed).where(eq(processed.requestId, requestId));
    if (!first) throw error;
    return first.result;
  }
}

/** Gives the function that applies a debit and stores its result in one transaction, or finds the stored result. */
export type RecipeWork = (pool: pg.Pool) => (debit: Debit) => Promise<string>;

export function recipe(servers: Servers): Promise<Running> {
  return recipeWith(servers, (pool) => debitOnce.bind(undefined, drizzle(pool)));
}

export async function recipeWith({ databaseUrl, redisUrl }: Servers, work: RecipeWork): Promise<Running> {
  const pool = new pg.Pool({ connectionString: databaseUrl, max: POOL_SIZE });
  const apply = work(pool);
  await pool.query('create table processed (request_id text primary key, result text not null)');
  const redis = new Redis(redisUrl, { enableAutoPipelining: true });
  const release = (await redis.script('LOAD', RELEASE)) as string;
  const callers = new Callers();

  async function handle(job: Job<Debit>, jobToken?: string): Promise<void> {
    const { requestId } = job.data;
    if (await redis.get(`result:${requestId}`)) return;
    const token = randomUUID();
    if (!(await redis.set(`lock:${requestId}`, token, 'EX', 30, 'NX'))) {
      await job.moveToDelayed(Date.now() + 100, jobToken);
      throw new DelayedError();
    }
    try {
      await redis.setex(`result:${requestId}`, 3600, await apply(job.data));
      callers.tell(requestId);
    } finally {
      await redis.evalsha(release, 1, `lock:${requestId}`, token);
    }
  }

  const connection = new Redis(redisUrl, { maxRetriesPerRequest: null });
  const queue = new Queue<Debit>('debits', { connection, defaultJobOptions: { removeOnComplete: true, attempts: 8 } });
  const worker = new Worker('debits', handle, { connection, concurrency: CONCURRENCY });
  await Promise.all([queue.waitUntilReady(), worker.waitUntilReady()]);
  // With the job id, BullMQ drops a duplicate for nothing while its original is still queued.
  const submit: Running['submit'] = (debit) => queue.add('debit', debit, { jobId: `r-${debit.requestId}` });
  return {
    submit,
    complete: callers.completing(submit),
    async close() {
      await until(async () => (await queue.getJobCountByTypes('waiting', 'active', 'delayed')) === 0);
      await worker.close();
      await Promise.all([queue.close(), pool.end()]);
      connection.disconnect();
      redis.disconnect();
    },
  };
}
