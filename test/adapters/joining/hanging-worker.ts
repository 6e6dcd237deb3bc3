import { connect, defineApp, defineCommand } from 'onceward';
import pg from 'pg';
import { z } from 'zod';
import { ORMS } from './orms.js';

// Writes through every ORM, in and out of its transactions, and then waits to be killed.
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
const services = new Map();
for (const [name, open] of Object.entries(ORMS)) services.set(name, await open(pool));
const act = defineCommand({
  name: 'act',
  input: z.null(),
  async handle({ requestId }) {
    await services.get(requestId).add(`${requestId} alone`);
    await services.get(requestId).transaction((inner) => inner.add(`${requestId} nested`));
    console.log(`wrote ${requestId}`);
    await new Promise(() => undefined);
  },
});
const once = await connect(defineApp({ name: 'shop', commands: [act] }), { redis: null, leaseMs: 1000 });
await Promise.all([...services.keys()].map((requestId) => once.execute(act, null, { requestId })));
