import { once as event } from 'node:events';
import { connect } from 'node:http2';
import { Readable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import * as forExpress from 'onceward/express';
import * as forFastify from 'onceward/fastify';
import * as forHono from 'onceward/hono';
import { expect, test, until } from '../support/index.js';
import { clientOf, connectShop, latch } from './frameworks.js';
import { openBooks, TABLES } from './transactional-apps.js';

const OPTIONS = { scope: false, transaction: true };

async function open(world) {
  await world.sql(TABLES);
  return connectShop(world, { redis: null });
}

/** On the path `/orphan`, the commit will fail. */
const write = ({ client }, path) =>
  client.query('insert into effects (path, parent) values ($1, $2)', [path, path === '/orphan' ? -1 : null]);

test('a killed process has sent no byte and leaves nothing, and the retry simply runs', async ({ world }) => {
  const paths = ['/0', '/1', '/2', '/3'];
  const routes = Object.fromEntries(paths.map((path) => [path, () => ({ status: 201 })]));
  const { post, effects } = await openBooks(world, 'Express 5', routes);
  const child = world.run(process.execPath, [fileURLToPath(new URL('transactional-app.mjs', import.meta.url))]);
  const firsts = paths.map(async (path, n) => {
    const port = (await child.waitForLine(new RegExp(`^server ${n} `))).split(' ')[2];
    const headers = { 'idempotency-key': path };
    return fetch(`http://127.0.0.1:${port}${path}`, { method: 'POST', headers }).catch(() => 'no answer');
  });
  for (const path of paths) await child.waitForLine(new RegExp(`^written ${path}`));
  await child.kill();
  expect(await Promise.all(firsts)).toEqual(paths.map(() => 'no answer'));
  expect(await world.count('effects')).toBe(0);
  for (const path of paths) {
    const retry = await until(() =>
      post(path, { body: null }).then((answer) => answer.code !== 'REQUEST_PROCESSING' && answer),
    );
    expect({ ...retry, effects: await effects(path) }).toMatchObject({ status: 201, replayed: false, effects: 1 });
  }
});

test('a connection that Postgres ends in mid-commit gives an error', async ({ world }) => {
  const route = ({ client }) => client.query('insert into effects (gate) values (7)').then(() => ({ status: 201 }));
  const { post } = await openBooks(world, 'Express 5', { '/': route });
  const holder = await world.session();
  await holder.query('select pg_advisory_lock(7)');
  const first = post('/');
  const waiting = `pg_stat_activity where datname = current_database() and wait_event = 'advisory'`;
  await until(() => world.count(waiting));
  await world.sql(`select pg_terminate_backend(pid) from ${waiting}`);
  expect(await first).toMatchObject({ status: 503, code: 'UNAVAILABLE' });
  await holder.query('select pg_advisory_unlock(7)');
  expect(await world.count('effects')).toBe(0);
  await until(async () => (await post('/')).status === 201);
  expect(await world.count(`effects where path = '/'`)).toBe(1);
});

test("under Express, a session's cookie goes only with a commit, and an error cannot complete half a success", async ({
  world,
}) => {
  const once = await open(world);
  // Session middleware sets its cookie as the headers are written.
  const session = (name) => (_request, response, next) => {
    const { writeHead } = response;
    response.writeHead = (...args) => writeHead.apply(response.append('set-cookie', `${name}=1`), args);
    next();
  };
  const app = express().use(session('outer'), forExpress.idempotency(once, OPTIONS), session('inner'));
  app.use(async (request, response) => {
    await write(forExpress.transactionOf(request), request.path);
    if (request.path !== '/half') return response.json({ ok: true });
    response.write('half');
    throw new Error('down');
  });
  app.use((_error, _request, response, _next) => response.status(500).end('Broken'));
  const { open: post } = await clientOf(world, app.listen(0, '127.0.0.1'));
  const answers = [];
  for (const path of ['/paid', '/orphan', '/half']) {
    const { status, headers } = await post(path, { path });
    answers.push([status, ...headers.getSetCookie()]);
  }
  expect(answers).toEqual([[200, 'inner=1', 'outer=1'], [500], [500]]);
  expect(await world.sql('select path from effects')).toEqual([{ path: '/paid' }]);
});

test("under Fastify's inject, onSend hooks shape an answer once, and their cookies go only with a commit", async ({
  world,
}) => {
  const app = Fastify().register(forFastify.idempotency(await open(world), OPTIONS));
  const onSend = async (request, reply, payload) => {
    if (request.url === '/hook-fails' && reply.statusCode === 200) throw new Error('down');
    reply.header('set-cookie', 'session=1');
    return `[${payload}]`;
  };
  app.post('/:name', { onSend }, (request) => write(forFastify.transactionOf(request), request.url).then(() => 'paid'));
  const post = async (url) => {
    const { statusCode, body, headers } = await app.inject({
      method: 'POST',
      url,
      headers: { 'idempotency-key': url },
    });
    return [statusCode, body, headers['set-cookie']];
  };
  expect(await post('/paid')).toEqual([200, '[paid]', 'session=1']);
  expect(await post('/paid')).toEqual([200, '[paid]', undefined]);
  expect(await post('/orphan')).toEqual([500, expect.stringMatching(/^{.*NOT_COMMITTED/), undefined]);
  expect((await post('/hook-fails'))[0]).toBe(500);
  expect(await world.sql('select path from effects')).toEqual([{ path: '/paid' }]);
});

test('under Fastify on HTTP/2, with the hooks on one route', async ({ world }) => {
  const { hooks } = forFastify.idempotency(await open(world), OPTIONS);
  const app = Fastify({ http2: true }).post('/:name', { ...hooks }, async (request, reply) => {
    await write(forFastify.transactionOf(request), request.url);
    return reply.code(201).send(Readable.from(['one ', 'two']));
  });
  const session = connect(await app.listen({ port: 0, host: '127.0.0.1' }));
  world.onClose(() => app.close());
  world.onClose(() => session.destroy());
  const post = async (path) => {
    const stream = session.request({ ':method': 'POST', ':path': path, 'idempotency-key': path }).end();
    const [headers] = await event(stream, 'response');
    return [headers[':status'], (await stream.toArray()).join('')];
  };
  expect([await post('/paid'), await post('/paid')]).toEqual(Array(2).fill([201, 'one two']));
  expect(await post('/orphan')).toEqual([500, expect.stringContaining('NOT_COMMITTED')]);
  expect(await world.count('effects')).toBe(1);
});

test('under Fastify, a handler that returns nothing commits though its caller has left', async ({ world }) => {
  const [entered, left] = [latch(), latch()];
  const app = Fastify().register(forFastify.idempotency(await open(world), OPTIONS));
  app.post('/', async (request) => {
    await write(forFastify.transactionOf(request), '/');
    entered.open();
    await left.opened;
  });
  await app.listen({ port: 0, host: '127.0.0.1' });
  const { send, hangUp } = await clientOf(world, app.server);
  const controller = new AbortController();
  send('k', { signal: controller.signal }).catch(() => undefined);
  await entered.opened;
  await hangUp(controller);
  left.open();
  await until(() => world.count('effects'));
  expect(await send('k')).toMatchObject({ status: 200, replayed: true });
});

test('under Fastify, a stream that a hang-up cuts short is not committed as the answer', async ({ world }) => {
  const text = () => new Blob(['one two']).stream();
  const bodies = { '/node': () => Readable.fromWeb(text()), '/web': text, '/response': () => new Response(text()) };
  const waiting = [];
  const routes = Object.fromEntries(
    Object.entries(bodies).map(([path, body]) => [
      path,
      async ({ run }) => {
        if (run === 1) await new Promise((resolve) => waiting.push(resolve));
        return { body: body() };
      },
    ]),
  );
  const { post, hangUp, effects } = await openBooks(world, 'Fastify', routes, { waitMs: 10_000 });
  for (const path of Object.keys(routes)) {
    const controller = new AbortController();
    post(path, { signal: controller.signal }).catch(() => undefined);
    const goOn = await until(() => waiting.pop());
    await hangUp(controller);
    goOn();
    expect({ ...(await post(path)), effects: await effects(path) }, path).toMatchObject({
      text: 'one two',
      effects: 1,
    });
  }
});

test("under Hono with no server, an error that onError throws again reaches the app's caller", async ({ world }) => {
  const app = new Hono().use(forHono.idempotency(await open(world), OPTIONS)).onError((error) => Promise.reject(error));
  app.post('/:name', async (c) => {
    await write(forHono.transactionOf(c), c.req.path);
    if (c.req.path === '/thrown') throw new Error('down');
    return c.text('paid');
  });
  const post = (path) => app.request(path, { method: 'POST', headers: { 'idempotency-key': path } });
  await expect(post('/thrown')).rejects.toThrow('down');
  expect(await (await post('/paid')).text()).toBe('paid');
  expect(await world.sql('select path from effects')).toEqual([{ path: '/paid' }]);
});
