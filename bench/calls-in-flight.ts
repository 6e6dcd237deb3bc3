// One worker keeps many one-second calls in flight on a small pool. The provider and the worker are processes
// of their own, which run this file with a role; this process only submits, watches and checks.
import { deepStrictEqual } from 'node:assert';
import { createServer, request as httpRequest, type IncomingMessage } from 'node:http';
import { createRequire } from 'node:module';
import type { AddressInfo } from 'node:net';
import { availableParallelism, cpus, tmpdir } from 'node:os';
import { json, text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { connect, defineApp, defineWorkflow } from 'onceward';
import { z } from 'zod';
import { Child } from '../test/support/child.js';
import { openPool, Postgres } from '../test/support/postgres.js';
import { installMissing, lacking } from '../test/support/programs.js';
import { Redis } from '../test/support/redis.js';

const CALLS = 20_000;
const CALL_MS = 1000;
const POOL_SIZE = 10;
const SUBMITTERS = 256;
const WORKER_NAME = 'bench-worker';

interface Books {
  peak: number;
  /** The request id of each charge. A charge's id is its index. */
  ledger: string[];
}

const charge = defineWorkflow({
  name: 'charge',
  input: z.object({ url: z.string() }),
  async handle({ input, requestId, step }) {
    const chargeId = await step.call('charge', {
      request: requestId,
      send: ({ request, signal }) =>
        new Promise<IncomingMessage>((resolve, reject) => {
          httpRequest(input.url, { method: 'POST', signal }, resolve).on('error', reject).end(request);
        }).then(json),
    });
    await step.transaction('settle', async ({ client }) => {
      await client.query('insert into payments values ($1, $2)', [requestId, chargeId]);
    });
  },
});
const app = defineApp({ name: 'bench', commands: [charge] });

/** It has no idempotency keys, so a second call would show in its ledger. */
function provide(): void {
  const books: Books = { peak: 0, ledger: [] };
  let inFlight = 0;
  const server = createServer({ keepAliveTimeout: 60_000 }, async (request, response) => {
    if (request.method === 'GET') return void response.end(JSON.stringify(books));
    books.peak = Math.max(books.peak, ++inFlight);
    const chargeId = books.ledger.push(await text(request)) - 1;
    await sleep(CALL_MS);
    inFlight--;
    response.end(String(chargeId));
  });
  server.listen({ host: '127.0.0.1', port: 0, backlog: 4096 }, () => {
    console.log(`ready http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  });
}

async function work(): Promise<void> {
  await (await connect(app, { poolSize: POOL_SIZE })).work();
  console.log('ready');
}

async function measure(calls: number, database: string, redis: string, children: Child[]): Promise<void> {
  const start = (role: string, env = {}): Promise<string> => {
    const args = ['--import', createRequire(import.meta.url).resolve('tsx'), fileURLToPath(import.meta.url), role];
    // Away from tsconfig.json, whose paths would have tsx load the source in place of the build.
    const child = new Child(process.execPath, args, { cwd: tmpdir(), env });
    children.push(child);
    return child.waitForLine(/^ready/, { timeoutMs: 60_000 });
  };
  const pool = openPool(database, 1);
  const once = await connect(app, { database, redis });
  try {
    await once.migrate();
    await pool.query('create table payments (request_id text, charge_id int)');
    const url = (await start('provider')).slice('ready '.length);
    await start('worker', { DATABASE_URL: `${database}?application_name=${WORKER_NAME}`, REDIS_URL: redis });

    const ids = Array.from({ length: calls }, (_, index) => `payment-${index}`);
    const unsent = ids.values();
    const startedAt = performance.now();
    let peakConnections = 0;
    const submit = async (): Promise<void> => {
      for (const requestId of unsent) await once.submit(charge, { url }, { requestId });
    };
    const watch = async (): Promise<void> => {
      for (let succeeded = 0; succeeded < calls; await sleep(100)) {
        if (performance.now() - startedAt > 60_000 + calls * 20) throw new Error(`Only ${succeeded} succeeded.`);
        const { rows } = await pool.query(
          `select (select count(*)::int from onceward.finished where status = 'succeeded') as succeeded,
             (select count(*)::int from pg_stat_activity where application_name = $1) as connections`,
          [WORKER_NAME],
        );
        succeeded = rows[0].succeeded;
        peakConnections = Math.max(peakConnections, rows[0].connections);
      }
    };
    await Promise.all([watch(), ...Array.from({ length: SUBMITTERS }, submit)]);
    const seconds = (performance.now() - startedAt) / 1000;

    const { peak, ledger } = (await (await fetch(url)).json()) as Books;
    const { rows } = await pool.query('select request_id from payments order by charge_id');
    const settled = rows.map((row) => row.request_id);
    deepStrictEqual(ledger.toSorted(), ids.toSorted(), 'The provider must hold one charge for each request.');
    deepStrictEqual(settled, ledger, "The payments table must match the provider's ledger.");
    console.log(`${calls} workflows, each a call of ${CALL_MS} ms and a transaction; one worker, a pool of ${POOL_SIZE}.
${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.versions.node}; fsync and appendonly on.

Peak calls in flight, counted by the provider:    ${peak}
Peak Postgres connections of the worker, sampled: ${peakConnections}
Workflows a second, first submit to last result:  ${Math.round(calls / seconds)}
Ledger: one charge and one payment for each request.`);
  } finally {
    await Promise.all([once.close(), pool.end()]);
  }
}

async function main(count: string): Promise<void> {
  if (!/^[1-9]\d*$/.test(count)) throw new Error('Give the number of calls, such as: npm run bench:calls -- 5000');
  installMissing(['postgres', 'redis']);
  const lack = lacking('postgres') ?? lacking('redis');
  if (lack) throw new Error(lack);
  const [postgres, redis] = await Promise.all([Postgres.start({ durable: true }), Redis.start({ durable: true })]);
  const children: Child[] = [];
  try {
    await measure(Number(count), postgres.url, redis.url, children);
  } finally {
    for (const child of children) if (child.lines.length > 1) console.error(child.describe());
    await Promise.all(children.map((child) => child.kill()));
    await Promise.all([redis.close(), postgres.close()]);
  }
}

const [argument = String(CALLS)] = process.argv.slice(2);
if (argument === 'provider') provide();
else if (argument === 'worker') await work();
else await main(argument);
