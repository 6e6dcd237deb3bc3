import { integer, pgTable, text } from 'drizzle-orm/pg-core';
import { defineApp, defineCommand, defineMachine, defineTransition, defineWorkflow } from 'onceward';
import { z } from 'zod';

// `effects` has no unique key, so a second effect would show.
export const TABLES = `
  create table wallets (id text primary key, status text not null, balance int not null, version int not null);
  insert into wallets select 'w' || n, 'open', 0, 0 from generate_series(0, 99) n;
  create table effects (request_id text not null, wallet text not null, balance int not null, pid int not null)`;

const wallets = pgTable('wallets', {
  id: text().primaryKey(),
  status: text().$type<'open'>().notNull(),
  balance: integer().notNull(),
  version: integer().notNull(),
});
const effects = pgTable('effects', {
  requestId: text('request_id'),
  wallet: text(),
  balance: integer(),
  pid: integer(),
});

const wallet = defineMachine({
  name: 'wallet',
  table: wallets,
  id: wallets.id,
  state: wallets.status,
  version: wallets.version,
  transitions: { credit: { from: ['open'], to: 'open' } },
});

const input = z.object({ wallet: z.string(), provider: z.string() });
const entity = (given) => wallet.entity(given.wallet);

/** Adds 1, as every command here does. It reads without a lock, so two that overlap give the same balance. */
async function credit(client, requestId: string, id: string) {
  const { rows } = await client.query(
    'insert into effects select $1, id, balance + 1, $3 from wallets where id = $2 returning balance',
    [requestId, id, process.pid],
  );
  await client.query('update wallets set balance = $2 where id = $1', [id, rows[0].balance]);
  return { balance: rows[0].balance };
}

const transition = defineTransition({
  name: 'transition',
  input,
  machine: wallet,
  event: 'credit',
  id: (input) => input.wallet,
  decide({ row, requestId, update, insert }) {
    const balance = row.balance + 1;
    update({ balance });
    insert(effects, { requestId, wallet: row.id, balance, pid: process.pid });
    return { balance };
  },
});

const handler = defineCommand({
  name: 'handler',
  input,
  entity,
  handle: ({ client, requestId, input }) => credit(client, requestId, input.wallet),
});

const workflow = defineWorkflow({
  name: 'workflow',
  input,
  entity,
  async handle({ input, requestId, step }) {
    await step.call('charge', {
      request: { requestId, honoursKey: true },
      timeoutMs: 60_000,
      resendWithinMs: 3_600_000,
      async send({ request, idempotencyKey }) {
        const body = JSON.stringify({ ...request, key: idempotencyKey });
        return (await fetch(`${input.provider}/charge`, { method: 'POST', body })).json();
      },
    });
    return step.transaction('credit', ({ client }) => credit(client, requestId, input.wallet));
  },
});

const commands = [transition, handler, workflow];
export default defineApp({ name: 'mixed', commands, expose: commands });
