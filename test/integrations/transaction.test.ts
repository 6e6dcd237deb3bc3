import { connect } from 'node:net';
import { Readable } from 'node:stream';
import { sql } from 'drizzle-orm';
import { defineApp, defineCommand, inDoubt, reject } from 'onceward';
import { idempotency } from 'onceward/express';
import { z } from 'zod';
import { describe, expect, test, until, untilEqual } from '../support/index.js';
import { clientOf, latch } from './frameworks.js';
import { APPS, NAMES, openBooks } from './transactional-apps.js';

const OWN = { 'set-cookie': 'session=1', 'x-route': 'own', location: '/orders/1' };
const created = (body: unknown = { ok: true }) => ({ status: 201, headers: OWN, body });
const twice = (answer) => [answer, answer];
const throwing = (make) => () => Promise.reject(make());
const child = defineCommand({ name: 'child', input: z.null(), handle: () => null });

/** The ways in which a route can send a success, each with the text `one two`. */
const SUCCESSES = {
  '/plain': () => created('one two'),
  '/stream': () => created(Readable.from(['one ', 'two'])),
  '/raw': () => ({
    async raw(response) {
      response.writeEarlyHints({ link: '</a.css>; rel=preload' });
      response.writeHead(201, OWN).flushHeaders();
      await new Promise((resolve) => response.write('one ', resolve));
      response.end('two');
    },
  }),
};

const each = (routes, before) =>
  Object.fromEntries(
    Object.entries(routes).map(([path, route]) => [path, (context) => before(context).then(() => route(context))]),
  );

function expectFailure(answer, status, code) {
  expect(answer).toMatchObject({ status, code });
  expect(Object.keys(answer.headers).filter((name) => name in OWN)).toEqual([]);
}

describe.for(NAMES)('a route in a transaction, under %s', (name) => {
  test('its answer decides whether its writes commit, and what a retry meets', async ({ world }) => {
    const stored = (status, effects) => ({ runs: 1, effects, answers: [{ status }, { status, replayed: true }] });
    const freed = (status) => ({ runs: 2, effects: 0, answers: twice({ status, replayed: false }) });
    const final = (code) => ({ runs: 1, effects: 0, answers: twice({ code }) });
    const cases = {
      '/created': [created, stored(201, 1)],
      '/empty': [() => ({ status: 204 }), stored(204, 1)],
      '/redirect': [() => ({ status: 303, headers: OWN }), stored(303, 1)],
      '/declined': [() => ({ status: 402, body: { no: 1 } }), stored(402, 0)],
      '/caught': [({ client }) => client.query('select 1/0').catch(() => ({ status: 409 })), stored(409, 0)],
      '/still-writing': [
        ({ client, path }) => {
          const write = () => client.query('insert into effects (path) values ($1)', [path]);
          void (async () => {
            for (let n = 0; n < 50; n++) await write();
          })().catch(() => undefined);
          return { status: 400 };
        },
        stored(400, 0),
      ],
      '/thrown-and-redirected': [throwing(() => Object.assign(new Error('no'), { status: 303 })), stored(303, 0)],
      '/busy': [() => ({ status: 429 }), freed(429)],
      '/broken': [() => ({ status: 500 }), freed(500)],
      '/gateway': [() => ({ status: 504 }), freed(504)],
      '/thrown': [throwing(() => new Error('down')), freed(500)],
      '/rejected': [throwing(() => reject('NO', 'No.')), final('REQUEST_REJECTED')],
      '/rejected-unseen': [() => reject('NO', 'No.') && { status: 500 }, final('REQUEST_REJECTED')],
      '/doubt': [throwing(inDoubt), final('REQUEST_PARKED')],
    };
    const routes = Object.fromEntries(Object.entries(cases).map(([path, [route]]) => [path, route]));
    const { post, runs, effects } = await openBooks(world, name, routes);
    await Promise.all(
      Object.entries(cases).map(async ([path, [, expected]]) => {
        const answers = [await post(path), await post(path)];
        expect({ answers, runs: runs[path], effects: await effects(path) }, path).toMatchObject(expected);
        if (answers[1].replayed) expect(answers[1].text, path).toBe(answers[0].text);
      }),
    );
  });

  test('the socket gets no byte while the commit waits for a lock', async ({ world }) => {
    const gate = ({ client }) => client.query('insert into effects (gate) values (7)');
    const { url, post, effects, server } = await openBooks(world, name, each(SUCCESSES, gate));
    const holder = await world.session();
    await holder.query('select pg_advisory_lock(7)');
    const accepted = [];
    server.on('connection', (socket) => accepted.push(socket));
    const paths = Object.keys(SUCCESSES);
    const received = paths.map(async (path) => {
      const socket = connect(Number(new URL(url).port), '127.0.0.1');
      socket.write(
        `POST ${path} HTTP/1.1\r\nHost: a\r\nIdempotency-Key: ${path}\r\nX-User: ada\r\nConnection: close\r\n\r\n`,
      );
      return (await socket.toArray()).join('');
    });
    const waiting = `pg_locks where locktype = 'advisory' and objid = 7 and not granted
      and database = (select oid from pg_database where datname = current_database())`;
    await untilEqual(() => world.count(waiting), paths.length);
    expect(accepted.map((socket) => socket.bytesWritten)).toEqual([0, 0, 0]);
    expect(await world.count('effects')).toBe(0);

    await holder.query('select pg_advisory_unlock(7)');
    for (const text of await Promise.all(received)) {
      expect(text).toMatch(/^HTTP\/1.1 201 .*set-cookie: session=1\r\n.*\r\n\r\none two$/is);
    }
    for (const path of paths) {
      const replay = await post(path, { body: null });
      expect(replay).toMatchObject({ status: 201, text: 'one two', replayed: true, headers: { 'x-earlier': 'kept' } });
      expect(replay.headers['set-cookie']).toBeUndefined();
      expect(await effects(path)).toBe(1);
    }
  });

  test("a commit that fails gives an error with none of the route's headers, and the retry runs", async ({ world }) => {
    const orphan = async ({ client, run }) => run === 1 && client.query('insert into effects (parent) values (-1)');
    const first = (route) => (context) => (context.run === 1 ? route(context) : created());
    function* endless() {
      for (;;) yield 'x'.repeat(100);
    }
    async function* breaking() {
      yield 'one ';
      await new Promise(setImmediate);
      throw new Error('The source broke.');
    }
    const halfAnswer = async (response) => {
      response.writeHead(201, OWN).write('one ');
      throw new Error('The route broke.');
    };
    const failing = {
      ...each(SUCCESSES, orphan),
      '/aborted': first(({ client }) => client.query('select 1/0').catch(() => created())),
      '/broken-stream': first(() => created(Readable.from(breaking()))),
      '/half': first(() => ({ raw: halfAnswer })),
      '/large': first(() => created('x'.repeat(1001))),
      '/endless': first(() => created(Readable.from(endless()))),
    };
    const { post, effects } = await openBooks(world, name, failing, { maxAnswerBytes: 1000 });
    for (const path of Object.keys(failing)) {
      const answer = await post(path, { headers: { connection: 'close' } });
      expectFailure(answer, 500, ['/large', '/endless'].includes(path) ? 'ANSWER_TOO_LARGE' : 'NOT_COMMITTED');
      expect(answer.headers['x-earlier'] ?? path, path).toMatch(/kept|raw|half/);
      expect(await effects(path), path).toBe(0);
      if (path === '/plain') expect(JSON.stringify(world.logs)).toContain('foreign key');
      expect(await post(path), path).toMatchObject({ status: 201, replayed: false });
      expect(await effects(path), path).toBe(1);
    }
  });

  test('a timeout is answered and rolled back while the route is still at work', async ({ world }) => {
    const [stuck, late] = [latch(), latch()];
    let lateWrite: unknown;
    const route = async ({ client, run, signal }) => {
      if (run > 1) return created();
      await stuck.opened;
      lateWrite = [signal.aborted, await client.query(`insert into effects (path) values ('/')`).catch(String)];
      setImmediate(late.open);
      return created();
    };
    const { post, effects } = await openBooks(world, name, { '/': route }, { timeoutMs: 500 });
    expectFailure(await post('/'), 504, 'TIMED_OUT');
    stuck.open();
    await late.opened;
    expect(lateWrite).toEqual([true, expect.stringContaining('has ended')]);
    expect(await until(async () => (await post('/')).status === 201 && effects('/'))).toBe(1);
  });

  test('a lost connection rolls back, and a commit whose reply is lost is answered as the success it was', async ({
    world,
  }) => {
    const proxy = await world.proxy(world.databaseUrl);
    const routes = {
      '/cut': ({ run }) => {
        if (run === 1) proxy.cut();
        return created();
      },
      '/landed': () => {
        proxy.dropReplyTo(/\bcommit\b/i);
        return created();
      },
    };
    const { post, effects } = await openBooks(world, name, routes, {}, { database: proxy.url });
    expectFailure(await post('/cut'), 503, 'UNAVAILABLE');
    expect(await effects('/cut')).toBe(0);
    expect(await post('/cut')).toMatchObject({ status: 201, replayed: false });
    const landed = await post('/landed');
    expect(proxy.droppedReplies).toBe(1);
    expect({ status: landed.status, effects: await effects('/landed') }).toEqual({ status: 201, effects: 1 });
    expect(landed.headers).toMatchObject(OWN);
  });

  test('a caller who hangs up gets the answer on its retry, and duplicates make one effect', async ({ world }) => {
    const left = latch();
    const routes = each({ '/plain': SUCCESSES['/plain'], '/raw': SUCCESSES['/raw'] }, () => left.opened);
    const { post, hangUp, runs, effects } = await openBooks(world, name, routes, { waitMs: 10_000 });
    for (const path of Object.keys(routes)) {
      const controller = new AbortController();
      post(path, { signal: controller.signal }).catch(() => undefined);
      await until(() => runs[path]);
      await hangUp(controller);
    }
    const duplicates = Object.keys(routes).flatMap((path) => [post(path), post(path), post(path)]);
    left.open();
    expect(await Promise.all(duplicates)).toMatchObject(
      Array(6).fill({ status: 201, text: 'one two', replayed: true }),
    );
    expect([runs, await effects('/plain'), await effects('/raw')]).toEqual([{ '/plain': 1, '/raw': 1 }, 1, 1]);
  });

  test('a request with no key is atomic too, and a GET has no transaction', async ({ world }) => {
    const routes = { '/': () => created('secret'), '/declined': () => ({ status: 402 }) };
    const { send, effects } = await openBooks(world, name, routes, { required: false });
    expect([await send(null), await send(null)]).toMatchObject(twice({ status: 201, text: 'secret', replayed: false }));
    expect(await send(null, { path: '/declined' })).toMatchObject({ status: 402 });
    expect(await send(null, { method: 'GET', body: null })).toMatchObject({ status: 500 });
    expect([await effects('/'), await effects('/declined')]).toEqual([2, 0]);
    expect(await world.count(`onceward.finished f where f::text like '%httpStatus%'`)).toBe(3);
    expect(await world.count(`onceward.finished f where f::text like '%secret%'`)).toBe(0);
  });
});

test('on PGlite, writes, events and children commit or roll back with the answer', async ({ world }) => {
  const once = await world.connect(defineApp({ name: 'shop', commands: [child] }), { database: {}, redis: null });
  await once.db.execute(sql`create table effects (path text)`);
  for (const name of NAMES) {
    const server = await APPS[name](once, { transaction: true, scope: () => name }, async ({ path, transaction }) => {
      const { tx, emit, submit } = transaction();
      await tx.execute(sql`insert into effects values (${path})`);
      emit('paid', path);
      await submit('child', child, null, { requestId: `child${path}` });
      return { status: Number(path.slice(1)) };
    });
    const { send } = await clientOf(world, server);
    for (const status of [201, 402, 500, 201, 402, 500]) {
      expect(await send(`k${status}`, { path: `/${status}` })).toMatchObject({ status });
    }
  }
  const column = async (text) => (await once.db.execute(sql.raw(text))).rows.map((row) => Object.values(row)[0]);
  expect(await column('select path from effects')).toEqual(NAMES.map(() => '/201'));
  expect(await column('select type from onceward.events')).toEqual(NAMES.map(() => 'paid'));
  const children = await column(`select request_id from onceward.pending where command = 'child'`);
  expect(children).toEqual(NAMES.map(() => 'child/201'));
});

test("an answer over the app's limit for results is rolled back, and a 5xx can be stored", async ({ world }) => {
  const routes = { '/large': () => created('x'.repeat(2 ** 21)), '/broken': () => ({ status: 500 }) };
  const options = { maxAnswerBytes: 2 ** 22, onServerError: 'replay' };
  const { post } = await openBooks(world, 'Express 5', routes, options);
  expectFailure(await post('/large'), 500, 'ANSWER_TOO_LARGE');
  expect([await post('/broken'), await post('/broken')]).toMatchObject([
    { status: 500 },
    { status: 500, replayed: true },
  ]);
  expect(await world.count('effects')).toBe(0);
});

test.each([
  [{ onCrash: 'park' }, "onCrash: 'park' contradicts transaction: true"],
  [{ onServerError: 'park' }, "onServerError: 'park' contradicts transaction: true"],
  [{ transaction: 'false' }, 'transaction must be true or false'],
])('%j is refused', (options, message) => {
  expect(() => idempotency({ guard() {} }, { scope: false, transaction: true, ...options })).toThrow(message);
});
