// A program written against format version 1. It must keep working as it stands, so add to it and change nothing.
import { integer, pgTable, text } from 'drizzle-orm/pg-core';
import { Hono } from 'hono';
import {
  defineApp,
  defineCommand,
  defineMachine,
  defineTransition,
  defineWorkflow,
  reject,
  webhookSink,
} from 'onceward';
import { idempotency } from 'onceward/hono';
import { z } from 'zod';

const CENTURY_MS = 36_500 * 86_400_000;

export const TABLES = `create table wallets (id text primary key, status text, balance int, version int);
  create table effects (request_id text, step text);
  insert into wallets values ('w1', 'open', 1000, 0)`;

const wallets = pgTable('wallets', { id: text(), status: text(), balance: integer(), version: integer() });
const effects = pgTable('effects', { request_id: text(), step: text() });
const wallet = defineMachine({
  name: 'wallet',
  table: wallets,
  id: wallets.id,
  state: wallets.status,
  version: wallets.version,
  transitions: { debit: { from: ['open'], to: 'open' } },
});

const debit = defineTransition({
  name: 'debit',
  input: z.object({ amount: z.int() }),
  machine: wallet,
  event: 'debit',
  id: () => 'w1',
  decide({ row, input, requestId, update, insert, emit }) {
    const balance = row.balance - input.amount;
    if (balance < 0) throw reject('INSUFFICIENT_FUNDS', 'The balance is too low.', { balance: row.balance });
    update({ balance });
    insert(effects, { request_id: requestId, step: 'debit' });
    emit('debited', { balance });
    return { balance };
  },
});

/** `broken` makes the command `note` throw, and `strict` makes it refuse its input. */
export function formatOneApp({ sink, charge, broken = false, strict = false, resultMs = CENTURY_MS }) {
  const note = defineCommand({
    name: 'note',
    input: z.string().max(strict ? 0 : 100),
    retry: { attempts: 1 },
    async handle({ input, tx, requestId, submit }) {
      if (broken) throw new Error('Broken.');
      await tx.insert(effects).values({ request_id: requestId, step: 'note' });
      return { input, child: (await submit('fee', debit, { amount: 1 })).requestId };
    },
  });
  const pay = defineWorkflow({
    name: 'pay',
    input: z.object({ keyed: z.boolean(), amount: z.int() }),
    entity: ({ keyed }) => `card:${keyed}`,
    async handle({ input, requestId, step }) {
      const book = (name) =>
        step.transaction(name, async ({ tx }) => {
          await tx.insert(effects).values({ request_id: requestId, step: name });
          return `${name}d`;
        });
      const reserved = await book('reserve');
      const charged = await step.call('charge', {
        request: { requestId, amount: input.amount },
        send: charge,
        resendWithinMs: input.keyed ? Number.POSITIVE_INFINITY : undefined,
      });
      return [reserved, charged, await book('settle')];
    },
  });
  return defineApp({
    name: 'one',
    commands: [debit, note, pay],
    retention: { resultMs, tombstoneMs: CENTURY_MS },
    sinks: [webhookSink({ ...sink, retry: { baseMs: 50, maxMs: 200 } })],
  });
}

/** Posts to a route behind the middleware. */
export function postOrder(once, answer) {
  const headers = { 'idempotency-key': 'http', 'content-type': 'application/json' };
  return new Hono()
    .use(idempotency(once, { scope: () => 'acme' }))
    .post('/orders', (context) => context.json(answer, 201, { location: '/orders/7' }))
    .request('/orders?gift=1', { method: 'POST', headers, body: '{"b":1,"a":"é"}' });
}
