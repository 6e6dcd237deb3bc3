// Both builds run this app, so it may import only what the released one exports.
import { integer, pgTable, text } from 'drizzle-orm/pg-core';
import * as onceward from 'onceward';
import {
  defer,
  defineApp,
  defineCommand,
  defineMachine,
  defineTransition,
  defineWorkflow,
  inDoubt,
  reject,
  webhookSink,
} from 'onceward';
import pg from 'pg';
import { z } from 'zod';

const { BUILD, DATABASE_URL, OLD_SCHEMA, SINK_URL, WITHOUT_WAIT } = process.env;
const YEAR_MS = 365 * 86_400_000;
// A retry stays stored until the test moves its time.
const retry = { baseMs: 2 ** 31 - 1, maxMs: 2 ** 31 - 1 };

/** Stands for a provider: what is written through it is never rolled back. */
const outside = new pg.Pool({ connectionString: DATABASE_URL, max: 2 }).on('error', () => {});

async function takeEffect(on, requestId, step) {
  await on.query('insert into effects values ($1, $2, $3)', [requestId, step, BUILD]);
}

/** Does what the table `faults` asks of this request at this point, if anything. */
async function meetFault(requestId, point) {
  const { rows } = await outside.query('select kind from faults where (request_id, point) = ($1, $2)', [
    requestId,
    point,
  ]);
  const kind = rows[0]?.kind;
  if (kind === 'hang') await new Promise(() => {});
  if (kind === 'throw') throw new Error('The test asked for a failure.');
  if (kind === 'defer') throw defer({ afterMs: YEAR_MS });
  if (kind === 'reject') throw reject('REFUSED', 'The test asked for a rejection.');
  if (kind === 'doubt') throw inDoubt();
}

const input = z.object({ entity: z.string().optional(), newField: (OLD_SCHEMA ? z.never() : z.boolean()).optional() });
const entity = (given) => given.entity;

async function handle({ client, requestId, emit }) {
  await takeEffect(client, requestId, 'write');
  emit('written');
  await meetFault(requestId, 'write');
  return { by: BUILD };
}

function workflow(name, callOptions) {
  return defineWorkflow({
    name,
    input,
    entity,
    retry,
    async handle({ step, requestId }) {
      await step.transaction('reserve', ({ client }) => takeEffect(client, requestId, 'reserve'));
      await meetFault(requestId, 'reserve');
      const charge = await step.call('charge', {
        request: requestId,
        async send() {
          await takeEffect(outside, requestId, 'charge');
          await meetFault(requestId, 'charge');
          return 'charged';
        },
        ...callOptions,
      });
      await meetFault(requestId, 'confirm');
      await step.transaction('confirm', ({ client }) => takeEffect(client, requestId, 'confirm'));
      return { charge };
    },
  });
}

async function reconcile({ request }) {
  const { rowCount } = await outside.query(`select from effects where (request_id, step) = ($1, 'charge')`, [request]);
  return rowCount > 0 ? { kind: 'done', value: 'found' } : { kind: 'absent' };
}

const effects = pgTable('effects', { requestId: text('request_id'), step: text(), build: text() });
const counters = pgTable('counters', {
  id: text().primaryKey(),
  status: text().notNull(),
  count: integer().notNull(),
  version: integer().notNull(),
});
const count = defineTransition({
  name: 'count',
  input,
  machine: defineMachine({
    name: 'counter',
    table: counters,
    id: counters.id,
    state: counters.status,
    version: counters.version,
    transitions: { count: { from: ['open'], to: 'open' } },
  }),
  event: 'count',
  id: () => 'shared',
  decide({ row, requestId, update, insert }) {
    update({ count: row.count + 1 });
    insert(effects, { requestId, step: 'count', build: BUILD });
    return { count: row.count + 1 };
  },
});

const write = defineCommand({ name: 'write', input, entity, retry, handle });

const WAITS = {
  time: (step) => step.sleep('pause', { ms: YEAR_MS }),
  signal: (step) => step.waitFor('pause', { on: 'go', timeoutMs: YEAR_MS }),
  children: (step, id) =>
    step.run('pause', write, {}, { requestId: `${id}-child`, runAt: new Date(Date.now() + YEAR_MS) }),
};

/** The released build can run it only as far as its fault. Every run that gets further notes its `now`. */
function waiting(name) {
  return defineWorkflow({
    name,
    input: z.enum(Object.keys(WAITS)),
    signals: { go: z.null() },
    retry,
    async handle({ step, input, requestId, now }) {
      await step.transaction('reserve', ({ client }) => takeEffect(client, requestId, 'reserve'));
      await meetFault(requestId, 'reserve');
      await outside.query('insert into runs values ($1, $2)', [requestId, now]);
      await WAITS[input](step, requestId);
      await step.transaction('confirm', ({ client }) => takeEffect(client, requestId, 'confirm'));
      return { now };
    },
  });
}
const wait = waiting('wait');

// The released build has no throttles, and takes no notice of `supersedes`.
const throttles = BUILD === 'current' ? [Reflect.get(onceward, 'defineThrottle')({ name: 'one', concurrency: 1 })] : [];

const commands = [
  defineCommand({ name: 'latest', input, entity: () => 'latest', supersedes: true, handle }),
  ...throttles.map((throttle) => defineCommand({ name: 'limited', input, throttle, handle })),
  write,
  defineCommand({ name: 'write-without-retry', input, entity, retry: { attempts: 1 }, handle }),
  count,
  workflow('checkout', { reconcile }),
  workflow('checkout-without-reconcile', {}),
  waiting('wait-later'),
  ...(WITHOUT_WAIT ? [] : [wait]),
];

/** These let the test use the library of the build that serves them. */
function routes(http, { once }) {
  http.post('/delay', ({ body: { requestId, command = 'write' } }) =>
    once.submit(command, {}, { requestId, runAt: new Date(Date.now() + YEAR_MS) }),
  );
  http.post('/signal', ({ body: { requestId } }) => once.sendSignal(wait, 'go', null, { requestId }));
  http.post('/guard', ({ body: { requestId, transaction } }) =>
    once
      .guard({ requestId, transaction, waitMs: 20_000 }, async ({ client = outside }) => {
        await takeEffect(client, requestId, 'guard');
        await meetFault(requestId, 'guard');
        return { by: BUILD };
      })
      .catch((error) => ({ thrown: error.code ?? error.name })),
  );
  http.post('/admin', async ({ body: { method, args } }) => {
    const [name, part] = method.split('.').reverse();
    return (await (part ? once.admin[part] : once.admin)[name](...args)) ?? {};
  });
}

export default defineApp({
  name: 'beside',
  commands,
  throttles,
  expose: commands,
  routes,
  // Without the cache, each API has to read what the other build stored in Postgres.
  cacheMs: 0,
  sinks: [webhookSink({ url: SINK_URL, secret: `whsec_${'A'.repeat(32)}`, retry: { baseMs: 200, maxMs: 200 } })],
});
