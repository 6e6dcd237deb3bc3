import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Queue } from 'bullmq';
import pg from 'pg';
import { Provider } from '../../execute/workflow/faults/provider.js';
import type { Child } from '../../support/child.js';
import { expect, ROOT, until, untilEqual, type World } from '../../support/index.js';
import app, { TABLES } from './app.js';
import { Callers } from './callers.js';
import { isPrimary, type RedisDeployment } from './redis.js';
import { versionOf } from './tools.js';

export const APP = fileURLToPath(new URL('./app.ts', import.meta.url));
const LEASE_MS = 5000;
const REQUESTS_PER_PHASE = 300;

export interface Deployment {
  databaseUrl: string;
  redis: RedisDeployment | null;
  node?: string;
  /** Runs under load, and returns once the servers have recovered. */
  fault?(stage: Stage): Promise<unknown>;
  /** SQL that runs once the app's tables exist. */
  afterTables?: string;
}

type Stage = Awaited<ReturnType<typeof openStage>>;

/** An API and two workers, set up by the environment, and a connection on a client of the user's own. */
async function openStage(world: World, { databaseUrl, redis, afterTables, node = process.execPath }: Deployment) {
  const pool = new pg.Pool({ connectionString: databaseUrl, max: 2 }).on('error', () => {});
  world.onClose(() => pool.end());
  await pool.query(TABLES);
  if (afterTables) await pool.query(afterTables);
  const provider = await Provider.start();
  world.onClose(() => provider.close());
  const env = { DATABASE_URL: databaseUrl, REDIS_URL: undefined, ONCEWARD_LEASE_MS: String(LEASE_MS), ...redis?.env };
  const cli = (...args: string[]) => world.run(node, [join(ROOT, 'dist/esm/cli/main.js'), ...args], env);
  expect(await cli('migrate', APP).exited()).toBe(0);
  const [api, ...workers] = ['serve', 'work', 'work'].map((verb) => cli(verb, APP));
  const logged = (child: Child, message: string) =>
    child.waitForLine(new RegExp(`"msg":"${message}"`), { timeoutMs: 60_000 });
  const apiUrl = JSON.parse(await logged(api, 'listening')).url;
  for (const worker of workers) await logged(worker, 'worker started');
  const once = await world.connect(app, { database: databaseUrl, redis: redis?.client ?? null, leaseMs: LEASE_MS });
  const callers = new Callers(apiUrl, once, provider.url);
  world.onClose(() => callers.halt());
  const sql = async (text: string) => (await pool.query(text)).rows;
  return { sql, provider, cli, api, apiUrl, workers, once, callers };
}

/** Transitions, handlers and workflows, each sent twice, before, during and after the deployment's fault. */
export async function runWorkload(world: World, deployment: Deployment) {
  const stage = await openStage(world, deployment);
  const { callers, api, workers, apiUrl } = stage;
  callers.start();
  await callers.untilAnswered(REQUESTS_PER_PHASE);
  await deployment.fault?.(stage);
  await callers.untilAnswered(REQUESTS_PER_PHASE);
  await callers.finish();

  if (deployment.redis) await checkRedisIsUsed(world, stage, deployment.redis);
  const { token } = await until(async () => {
    const response = await fetch(`${apiUrl}/v1/tokens`, { method: 'POST' });
    return response.ok && response.json();
  });
  await callers.send(token, 'handler', 'w1');
  await callers.send('r0', 'transition', 'w0');
  expect((await callers.post('r0', 'transition', 'w1')).status).toBe(422);
  await checkEffects(stage);

  const doctor = stage.cli('doctor', '--app', APP);
  expect(await doctor.exited(), doctor.output).toBe(0);
  expect(await Promise.all([api, ...workers].map((child) => child.terminate()))).toEqual([0, 0, 0]);
  const servers = doctor.output.match(/(Postgres|Redis) .*(?= answers)/g) ?? [];
  const ran = [...servers, `Node ${versionOf(deployment.node ?? process.execPath)}`].join(', ');
  console.log(`${callers.answers.size} requests took effect once on ${ran}`);
}

/** The answers alone would be right with no Redis at all. */
async function checkRedisIsUsed(world: World, stage: Stage, { client, nodes }: RedisDeployment) {
  const { sql, provider, workers, callers, once } = stage;
  const onNodes = (command: string, ...args: string[]) =>
    Promise.all([...nodes].map((node) => node.call(command, ...args)));

  // Only the queue can bring these, and each worker has to read some.
  const queue = new Queue(client.isCluster ? '{onceward-mixed}' : 'onceward-mixed', { connection: client });
  world.onClose(() => queue.on('error', () => {}).close());
  const queued: string[] = [];
  await until(
    async () => {
      const id = `job${queued.length}`;
      const envelope = { request_id: id, command: 'handler', input: { wallet: 'w99', provider: provider.url } };
      await queue.add('any', [envelope, envelope]);
      queued.push(id);
      await until(async () => (await once.lookup(id))?.final);
      return (await sql(`select distinct pid from effects where request_id like 'job%'`)).length === workers.length;
    },
    { what: 'each worker to read the queue', timeoutMs: 60_000 },
  );
  for (const id of queued) await callers.send(id, 'handler', 'w99');

  await untilEqual(async () => (await onNodes('KEYS', '*:lock:*')).flat(), []);
  provider.hold('held', 'after booking');
  const held = callers.send('held', 'workflow', 'w98');
  await provider.untilHeld();
  expect(new Set((await onNodes('KEYS', '*:lock:*')).flat()).size).toBe(1);
  // The API and this process are both waiting.
  const [channel] = await until(async () =>
    (await onNodes('PUBSUB', 'CHANNELS', 'onceward:*')).find(({ length }) => length),
  );
  const listeners = async () => (await onNodes('PUBSUB', 'NUMSUB', channel)).reduce((sum, [, count]) => sum + count, 0);
  await untilEqual(listeners, 2);
  provider.release();
  await held;

  for (const node of nodes) if (await isPrimary(node)) expect(await node.call('KEYS', '*:result:*')).not.toEqual([]);
}

async function checkEffects({ sql, provider, callers }: Stage) {
  const answers = [...callers.answers];
  const effects = await sql('select request_id, balance from effects');
  expect(effects.map((row) => `${row.request_id} ${row.balance}`).sort()).toEqual(
    answers.map(([id, { balance }]) => `${id} ${balance}`).sort(),
  );
  expect(await sql('select wallet from effects group by wallet, balance having count(*) > 1')).toEqual([]);
  expect(await sql('select sum(balance)::int as total from wallets')).toEqual([{ total: answers.length }]);
  const misbooked = answers.filter(
    ([id, { command }]) => provider.charges(id).length !== (command === 'workflow' ? 1 : 0),
  );
  expect(misbooked).toEqual([]);
}
