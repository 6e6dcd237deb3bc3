import { defineApp, defineCommand, defineWorkflow } from 'onceward';
import pg from 'pg';
import { z } from 'zod';
import { handler, shared } from './app.js';

/** What is written through it is never rolled back. */
const outside = new pg.Pool({ connectionString: process.env.DATABASE_URL, max: 2 }).on('error', () => {});

/** Notes that the request has got here. In a process with HOLDS, it then waits for the gate to open. */
async function pass(requestId: string, point: string) {
  await outside.query('insert into passed values ($1, $2, $3)', [requestId, point, process.pid]);
  while (process.env.HOLDS && !(await outside.query('select open from gate')).rows[0].open) {
    await new Promise((resolve) => setTimeout(resolve, 100));
  }
}

const write = (client, requestId: string) =>
  client.query(`insert into effects (request_id, wallet, balance, pid) values ($1, '', 0, $2)`, [
    requestId,
    process.pid,
  ]);

const held = defineCommand({
  name: 'held',
  input: z.object({}),
  concurrency: 2,
  async handle({ client, requestId }) {
    await write(client, requestId);
    await pass(requestId, 'handler');
  },
});

const flow = defineWorkflow({
  name: 'flow',
  input: z.object({ stopsIn: z.enum(['body', 'call']) }),
  async handle({ step, input, requestId }) {
    if (input.stopsIn === 'body') await pass(requestId, 'body');
    await step.call('charge', {
      request: requestId,
      resendWithinMs: 3_600_000,
      timeoutMs: 600_000,
      send: () => pass(requestId, 'call'),
    });
    await step.transaction('write', async ({ client }) => void (await write(client, requestId)));
  },
});

export default defineApp({
  name: 'races',
  commands: [handler, shared, held, flow],
  drizzle: { casing: 'snake_case' },
});
