import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { defineApp, defineWorkflow, reject } from 'onceward';
import { z } from 'zod';
import { logIn, userOf } from './sessions.js';

const placeOrder = defineWorkflow({
  name: 'order.place',
  input: z.object({ item: z.string().min(1).max(100), quantity: z.int().positive() }),
  async handle({ input, step }) {
    if (input.quantity > 10) throw reject('OUT_OF_STOCK', 'Only 10 are in stock.');
    const parcel = await step.call('ship', {
      request: input,
      resendWithinMs: Number.POSITIVE_INFINITY,
      // Stands in for a warehouse, slow enough to reload the page meanwhile.
      send: ({ idempotencyKey, signal }) => sleep(3000, idempotencyKey.slice(0, 8), { signal }),
    });
    return { ...input, parcel };
  },
});

export default defineApp({
  name: 'shop',
  commands: [placeOrder],
  expose: [placeOrder],
  // Each user is a scope, so nobody can look up or replay another's request.
  authenticate({ headers }) {
    const user = userOf(headers);
    return user === undefined ? null : { scope: user };
  },
  async routes(http) {
    const html = await readFile(new URL('index.html', import.meta.url));
    const entryPoints = [fileURLToPath(new URL('page.ts', import.meta.url))];
    const { outputFiles } = await build({ entryPoints, bundle: true, format: 'esm', write: false });
    const open = { config: { auth: false } };
    http.get('/', open, (_request, reply) => reply.type('text/html; charset=utf-8').send(html));
    http.get('/page.js', open, (_request, reply) => reply.type('text/javascript').send(outputFiles[0]?.text));
    http.get('/me', async ({ scope }, reply) => reply.header('cache-control', 'no-store').send({ user: scope }));
    http.post('/login', open, ({ body, headers }, reply) => {
      const cookie = logIn(new URLSearchParams(String(body)).get('user') ?? '', headers);
      if (!cookie) return reply.code(400).send('Log in from this site, with a name of 1 to 40 letters or digits.');
      return reply.header('set-cookie', cookie).redirect('/', 303);
    });
  },
});
