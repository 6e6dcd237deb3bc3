// One route under each framework, which writes and begins a success, and then never ends it.
import { serve } from '@hono/node-server';
import express5 from 'express';
import express4 from 'express4';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { stream } from 'hono/streaming';
import { connect, defineApp } from 'onceward';
import * as forExpress from 'onceward/express';
import * as forFastify from 'onceward/fastify';
import * as forHono from 'onceward/hono';

const once = await connect(defineApp({ name: 'shop' }), { redis: null, leaseMs: 1000 });
const options = { scope: () => 'ada', transaction: true };
let started = 0;
const listen = (server) => console.log(`server ${started++} ${server.address().port}`);

async function pay({ client }, path, write) {
  await client.query('insert into effects (path) values ($1)', [path]);
  await write('paid');
  console.log(`written ${path}`);
  await new Promise(() => {});
}

for (const express of [express4, express5]) {
  const app = express().use(forExpress.idempotency(once, options));
  app.post('/:name', (request, response) =>
    pay(forExpress.transactionOf(request), request.path, (text) => response.write(text)),
  );
  const server = app.listen(0, '127.0.0.1', () => listen(server));
}

const fastify = Fastify().register(forFastify.idempotency(once, options));
fastify.post('/:name', (request, reply) =>
  pay(forFastify.transactionOf(request), request.url, (text) => reply.hijack().raw.write(text)),
);
await fastify.listen({ port: 0, host: '127.0.0.1' });
listen(fastify.server);

const hono = new Hono().use(forHono.idempotency(once, options));
hono.post('/:name', (c) => stream(c, (out) => pay(forHono.transactionOf(c), c.req.path, (text) => out.write(text))));
const server = serve({ fetch: hono.fetch, port: 0, hostname: '127.0.0.1' }, () => listen(server));
