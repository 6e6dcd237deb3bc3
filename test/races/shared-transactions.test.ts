import { bullmqSink, defineApp, defineCommand, defineThrottle, reject } from 'onceward';
import { z } from 'zod';
import { EMBEDDED } from '../support/embedded.js';
import { expect, test, until, untilEqual } from '../support/index.js';
import { shared } from './app.js';
import { envelope, LONG_LEASE_MS, openStage, range } from './stage.js';

const TABLES = `
  create table notes (id text, tx bigint default txid_current(), saw text default current_setting('app.who', true),
    code int, unique (code) deferrable initially deferred);
  create table counters as select n, 0 as count from generate_series(1, 2) n;
  create function act_as(who text) returns boolean language plpgsql as
    $$ begin perform set_config('app.who', who, true); return true; end $$;
  create function scratch() returns void language plpgsql as $$ begin create temp table scratch () on commit drop; end $$`;

const child = defineCommand({ name: 'child', input: z.null(), handle: () => null });
const note = defineCommand({
  name: 'note',
  input: z.object({ sql: z.string().optional(), code: z.int().optional(), ending: z.string().optional() }),
  shareTransaction: true,
  retry: { attempts: 1 },
  async handle({ client, input, requestId, emit, submit }) {
    await client.query('insert into notes (id, code) values ($1, $2)', [requestId, input.code]);
    if (input.ending) {
      emit('noted', requestId);
      await submit('child', child, null, { requestId: `child-${requestId}` });
    }
    if (input.sql) await client.query(input.sql).catch((error) => input.ending === 'catch' || Promise.reject(error));
    if (input.ending === 'reject') throw reject('REFUSED', 'No.');
    if (input.ending === 'throw') throw new Error('broken');
    return requestId;
  },
});

/** Records the requests while no worker runs, so that they then wait together. */
async function runTogether(world, inputs, { options = {}, ...app } = {}) {
  const sinks = options.database ? [] : [bullmqSink({ queue: 'events' })];
  const once = await world.connect(defineApp({ name: 'shared', commands: [note, child], sinks, ...app }), options);
  for (const text of TABLES.split(/;\n(?= {2}create)/)) await once.db.execute(text);
  const ids = Object.keys(inputs);
  const scopeOf = (id) => inputs[id].scope ?? '';
  await Promise.all(
    ids.map((requestId) => once.submit(note, inputs[requestId], { requestId, scope: scopeOf(requestId) })),
  );
  await once.work();
  const endings = {};
  for (const id of ids) {
    const { status, attempts } = await once.lookup(id, { waitMs: 30_000, scope: scopeOf(id) });
    endings[id] = attempts === 1 ? status : `${status} after ${attempts}`;
  }
  const notes = (await once.db.execute('select id, tx, saw from notes order by id')).rows;
  return { once, endings, notes };
}

test.for(['Postgres', 'PGlite'])(
  'race 25 on %s: a handler that fails leaves no write, event, child or setting to the others',
  async (database, { world }) => {
    const { once, endings, notes } = await runTogether(
      world,
      {
        a: { sql: `set local app.who = 'a'`, ending: 'return' },
        b: { sql: `set local app.who = 'b'`, ending: 'reject' },
        c: { sql: `select from counters where act_as('c')` },
        d: { sql: `set local role pg_monitor`, ending: 'throw' },
        e: { sql: `set local role pg_monitor` },
        f: {},
      },
      { options: database === 'PGlite' ? { database: EMBEDDED, redis: null } : {} },
    );
    const succeeded = 'succeeded';
    expect(endings).toEqual({ a: succeeded, b: 'rejected', c: succeeded, d: 'parked', e: succeeded, f: succeeded });
    expect(notes.map(({ id, saw }) => id + (saw ?? ''))).toEqual(['a', 'c', 'e', 'f']);
    const children = await Promise.all(['a', 'b', 'd'].map((id) => once.lookup(`child-${id}`)));
    expect(children.map(Boolean)).toEqual([true, false, false]);
    if (database === 'PGlite') return;
    expect(new Set(notes.map(({ tx }) => tx)).size).toBeLessThan(4);
    await untilEqual(() => world.count('onceward.outbox'), 0);
    expect(await world.redis.call('llen', 'bull:events:wait')).toBe(1);
  },
);

test('race 25: a deferred constraint, or an error that a handler has caught, costs the others no attempt', async ({
  world,
}) => {
  const inputs = Object.fromEntries(range(12).map((n) => [`n${n}`, { code: n }]));
  const { endings, notes } = await runTogether(world, {
    ...inputs,
    n3: { code: 100, sql: 'insert into notes (code) values (100)' },
    n5: { sql: 'select 1 / 0', ending: 'catch' },
    // The constraint is still deferred for a handler that follows others.
    n7: { code: 7, sql: `insert into notes (id, code) values ('twin', 7); delete from notes where id = 'twin'` },
    n9: { sql: 'select 1 / 0' },
  });
  const guilty = ['n3', 'n5', 'n9'];
  for (const [id, ending] of Object.entries(endings))
    expect(ending, id).toBe(guilty.includes(id) ? 'parked' : 'succeeded');
  expect(notes).toHaveLength(9);
});

test('SQL that would leave a trace for the next handler runs in a transaction of its own', async ({ world }) => {
  const apart = ['set constraints all immediate', `set app.who = 'x'`, 'create temp table t ()', 'close all'];
  const { endings, notes } = await runTogether(world, {
    ...Object.fromEntries(apart.map((sql, n) => [`apart${n}`, { sql, ending: 'catch' }])),
    first: { sql: 'select scratch()' },
    second: { sql: 'select scratch()' },
  });
  expect(Object.values(endings)).toEqual(Array(6).fill('succeeded'));
  expect(new Set(notes.map(({ tx }) => tx)).size).toBe(6);
});

test('with `onTransaction`, scopes share no transaction, and deferred triggers see what it has set', async ({
  world,
}) => {
  const audit = `create table audits (id text, saw text);
    create function audit() returns trigger language plpgsql as
      $$ begin insert into audits values (new.id, current_setting('app.who')); return null; end $$;
    create constraint trigger audit after insert on notes initially deferred for each row execute function audit()`;
  const { once } = await runTogether(
    world,
    {},
    { onTransaction: ({ client, scope }) => client.query('select act_as($1)', [scope]) },
  );
  await world.sql(audit);
  await Promise.all(range(20).map((n) => once.submit(note, {}, { requestId: `t${n % 2}-${n}`, scope: `t${n % 2}` })));
  await untilEqual(() => world.count('audits where saw = left(id, 2)'), 20);
  expect(await world.count('notes where saw = left(id, 2)')).toBe(20);
  expect(await world.count('(select distinct tx from notes) transactions')).toBeLessThan(20);
  expect(await world.count('(select from notes group by tx having count(distinct saw) > 1) mixed')).toBe(0);
});

test('a slow handler is run again alone, while the others commit', async ({ world }) => {
  const stage = await openStage(world, { leaseMs: LONG_LEASE_MS });
  const send = (requestId, input) => stage.once.submit(shared, input, { requestId });
  await send('before', { wallet: 'w0' });
  await send('slow', { wallet: 'w1', sql: 'select pass_gate()' });
  await send('behind', { wallet: 'w1' });
  await send('after', { wallet: 'w2' });
  await stage.once.work();
  for (const id of ['before', 'after'])
    expect(await stage.outcome(id)).toMatchObject({ attempts: 1, result: { balance: 1 } });
  await until(() => stage.backends(`wait_event = 'PgSleep' and now() - query_start > interval '500 ms'`));
  await stage.openGate();
  expect(await stage.outcome('behind')).toMatchObject({ result: { balance: 2 } });
  expect(await stage.outcome('slow')).toMatchObject({ attempts: 1, result: { balance: 1 } });
  expect(await stage.effects()).toEqual(['before', 'after', 'slow', 'behind']);
});

test('two workers whose handlers take rows in opposite orders finish them all, in order and with one attempt', async ({
  world,
}) => {
  const stage = await openStage(world, { leaseMs: 5000 });
  await Promise.all([stage.spawn(), stage.spawn()]);
  const inputOf = (n) => ({
    wallet: `w${n % 40}`,
    sql: `update wallets set version = version + 1 where id = 'w${100 + ((n * 7) % 5)}'`,
  });
  const producer = world.producer('races');
  for (const round of range(4)) {
    const numbers = range(40).map((n) => 40 * round + n);
    await Promise.all(numbers.map((n) => stage.once.submit(shared, inputOf(n), { requestId: `r${n}` })));
    await producer.send(
      numbers.map((n) => envelope(`raw${n}`, 'shared', { ...inputOf(n), wallet: `w${200 + (n % 40)}` })),
    );
  }
  await untilEqual(() => world.count('onceward.finished'), 320, { timeoutMs: 60_000 });
  expect(await world.sql('select distinct status, attempts from onceward.finished')).toEqual([
    { status: 'succeeded', attempts: 1 },
  ]);
  expect(await world.sql('select sum(balance)::int as money, sum(version)::int as moves from wallets')).toEqual([
    { money: 320, moves: 320 },
  ]);
  expect(
    await world.count(`effects where request_id ~ '^r\\d' and balance <> substr(request_id, 2)::int / 40 + 1`),
  ).toBe(0);
});

test('a shared handler cannot have a throttle', () => {
  const throttle = defineThrottle({ name: 'psp', concurrency: 1 });
  const options = { name: 'pay', input: z.null(), shareTransaction: true, throttle, handle() {} };
  expect(() => defineCommand(options)).toThrow('cannot share a transaction');
});
