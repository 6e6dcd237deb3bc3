import { AsyncLocalStorage } from 'node:async_hooks';
import { once as event } from 'node:events';
import { Agent, request as send } from 'node:http';
import { serve } from '@hono/node-server';
import express5 from 'express';
import express4 from 'express4';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { Kysely, PostgresDialect } from 'kysely';
import * as forExpress from 'onceward/express';
import * as forFastify from 'onceward/fastify';
import * as forHono from 'onceward/hono';
import { joinPool } from 'onceward/pg';
import { describe, expect, test, until, untilEqual } from '../support/index.js';
import { clientOf, connectShop } from './frameworks.js';

// With `body`, the middleware leaves the request's stream to the parser behind it.
const OPTIONS = { scope: false, transaction: true, body: () => null };

// In each app, `before(next)` is middleware between Onceward's and the route, and `route(path)` gives a status.
const onExpress = (express) => (once, before, route) =>
  express()
    .use(forExpress.idempotency(once, OPTIONS), express.json(), (_request, _response, next) => before(next))
    .all('/:name', (request, response, next) => route(request.path).then((status) => response.sendStatus(status), next))
    .listen(0, '127.0.0.1');

const APPS = {
  'Express 4': onExpress(express4),
  'Express 5': onExpress(express5),
  async Fastify(once, before, route) {
    const app = Fastify().register(forFastify.idempotency(once, OPTIONS));
    const preHandler = (_request, _reply, done) => void before(done);
    app.all('/:name', { preHandler }, async (request, reply) => reply.code(await route(request.url)).send());
    await app.listen({ port: 0, host: '127.0.0.1' });
    return app.server;
  },
  Hono(once, before, route) {
    const app = new Hono().use(forHono.idempotency(once, OPTIONS));
    app.use((_c, next) => new Promise((resolve) => before(() => resolve(next()))));
    app.all('/:name', async (c) => c.req.text().then(async () => c.body(null, await route(c.req.path))));
    return serve({ fetch: app.fetch, port: 0, hostname: '127.0.0.1', overrideGlobalObjects: false });
  },
};

/** The route writes through a Kysely client that knows nothing of Onceward, and answers the status in its path. */
async function openNotes(world, name, before) {
  await world.sql('create table notes (text text)');
  const once = await connectShop(world, { redis: null });
  const db = new Kysely({ dialect: new PostgresDialect({ pool: joinPool(world.pool) }) });
  const note = (text) => db.insertInto('notes').values({ text }).execute();
  const server = await APPS[name](once, before, async (path) => {
    await note(path + (tenants.getStore() ?? ''));
    return Number(path.slice(1));
  });
  const notes = async () => (await world.sql('select text from notes order by text')).map(({ text }) => text);
  return { ...(await clientOf(world, server)), server, note, notes };
}

const tenants = new AsyncLocalStorage();

describe.for(Object.keys(APPS))('a joined Kysely client, under %s', (name) => {
  test('commits with the answer, and is an ordinary client for what follows on the same connection', async ({
    world,
  }) => {
    const { url, server, note, notes } = await openNotes(world, name, (next) => tenants.run(' for ada', next));
    let connections = 0;
    server.on('connection', () => connections++);
    server.prependListener('request', (_request, response) => response.on('finish', () => note('audit')));
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    world.onClose(() => agent.destroy());
    const call = async (method, path) => {
      const headers = method === 'POST' ? { 'idempotency-key': path, 'content-type': 'application/json' } : {};
      const [response] = await event(
        send(url + path, { method, agent, headers }).end(method === 'POST' ? '{}' : ''),
        'response',
      );
      await response.toArray();
      return response.statusCode;
    };
    const calls = ['POST /201', 'GET /404', 'POST /402', 'POST /500', 'GET /200', 'POST /201'];
    for (const [method, path] of calls.map((line) => line.split(' ')))
      expect(`/${await call(method, path)}`).toBe(path);
    await untilEqual(notes, ['/200 for ada', '/201 for ada', '/404 for ada', ...calls.map(() => 'audit')]);
    expect(connections).toBe(1);
  });
});

test.for(['Express 4', 'Express 5', 'Fastify'])(
  "under %s, a route keeps its own transaction behind middleware that goes on in another's context, or in none",
  async (name, { world }) => {
    const waiting = [];
    const release = () => {
      for (const next of waiting.splice(0)) next();
    };
    // Like a store that batches its reads, it calls the first request back from the second.
    const { send, notes } = await openNotes(world, name, (next) => waiting.push(next) === 2 && release());
    const post = (status) => send(`k${status}`, { path: `/${status}` });
    for (const statuses of [
      [402, 201],
      [202, 409],
    ]) {
      const first = post(statuses[0]);
      await until(() => waiting.length);
      expect(await Promise.all([first, post(statuses[1])])).toMatchObject(statuses.map((status) => ({ status })));
    }
    const alone = post(400);
    await until(() => waiting.length);
    release();
    expect(await alone).toMatchObject({ status: 400 });
    expect(await notes()).toEqual(['/201', '/202']);
  },
);
