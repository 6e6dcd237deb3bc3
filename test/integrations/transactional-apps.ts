import { Readable } from 'node:stream';
import { serve } from '@hono/node-server';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import compression from 'compression';
import express5 from 'express';
import express4 from 'express4';
import Fastify from 'fastify';
import { Hono } from 'hono';
import * as forExpress from 'onceward/express';
import * as forFastify from 'onceward/fastify';
import * as forHono from 'onceward/hono';
import { clientOf, connectShop } from './frameworks.js';

// Each framework serves one `route({ path, transaction })`, which gives `{ status, headers, body }`, or `{ raw }` to
// write to Node's response itself. Middleware before Onceward's sets the header `x-earlier`.

const onExpress = (express) => (once, options, route) => {
  const app = express().use(compression({ threshold: 0 }), (_request, response, next) => {
    response.set('x-earlier', 'kept');
    next();
  });
  app.use(forExpress.idempotency(once, { scope: (request) => request.get('x-user'), ...options }), express.json());
  app.all(/.*/, (request, response, next) => {
    route({ path: request.path, transaction: () => forExpress.transactionOf(request) })
      .then(({ status = 200, headers = {}, body, raw }) => {
        if (raw) return raw(response);
        response.status(status).set(headers);
        if (body instanceof Readable) body.pipe(response);
        else response.send(body);
      })
      .catch(next);
  });
  app.use((error, _request, response, next) =>
    response.headersSent ? next(error) : response.status(error.status ?? 500).end(),
  );
  return app.listen(0, '127.0.0.1');
};

export const APPS = {
  'Express 4': onExpress(express4),
  'Express 5': onExpress(express5),
  async Fastify(once, options, route) {
    const app = Fastify().addHook('onRequest', async (_request, reply) => void reply.header('x-earlier', 'kept'));
    app.setErrorHandler((error, _request, reply) => reply.code(error.status ?? 500).send());
    app.register(forFastify.idempotency(once, { scope: (request) => request.headers['x-user'], ...options }));
    app.all('/*', async (request, reply) => {
      const given = await route({ path: request.url, transaction: () => forFastify.transactionOf(request) });
      const { status = 200, headers = {}, body, raw } = given;
      return raw ? raw(reply.hijack().raw) : reply.code(status).headers(headers).send(body);
    });
    await app.listen({ port: 0, host: '127.0.0.1' });
    return app.server;
  },
  Hono(once, options, route) {
    const app = new Hono().onError((error, c) => c.body(null, error.status ?? 500));
    app.use((c, next) => {
      c.header('x-earlier', 'kept');
      return next();
    });
    app.use(forHono.idempotency(once, { scope: (c) => c.req.header('x-user'), ...options }));
    app.all('*', async (c) => {
      const given = await route({ path: c.req.path, transaction: () => forHono.transactionOf(c) });
      const { status = 200, headers = {}, body, raw } = given;
      if (raw) return Promise.resolve(raw(c.env.outgoing)).then(() => RESPONSE_ALREADY_SENT);
      for (const [name, value] of Object.entries(headers)) c.header(name, value);
      if (body?.constructor === Object) return c.json(body, status);
      return c.body(body instanceof Readable ? Readable.toWeb(body) : (body ?? null), status);
    });
    return serve({ fetch: app.fetch, port: 0, hostname: '127.0.0.1', overrideGlobalObjects: false });
  },
};

export const NAMES = Object.keys(APPS);

/** A row whose `parent` is missing fails the commit, and one whose `gate` is set holds it while that lock is taken. */
export const TABLES = `
  create table effects (id serial primary key, path text, gate int, parent int references effects deferrable initially deferred);
  create function pass_gate() returns trigger language plpgsql as
    'begin perform pg_advisory_xact_lock_shared(new.gate); return null; end';
  create constraint trigger gate after insert on effects deferrable initially deferred
    for each row execute function pass_gate()`;

/** Every run of a route writes a row in its transaction, and then does what `routes[path]` says. */
export async function openBooks(world, name, routes, options = {}, connection = {}) {
  await world.sql(TABLES);
  const once = await connectShop(world, { redis: null, ...connection });
  const runs = {};
  const server = await APPS[name](once, { transaction: true, ...options }, async ({ path, transaction }) => {
    runs[path] = (runs[path] ?? 0) + 1;
    const context = transaction();
    await context.client.query('insert into effects (path) values ($1)', [path]);
    return routes[path]({ ...context, path, run: runs[path] });
  });
  const client = await clientOf(world, server);
  const effects = (path) => world.count('effects where path = $1', [path]);
  return { ...client, once, server, runs, effects, post: (path, more?) => client.send(path, { path, ...more }) };
}
