import { sql } from 'drizzle-orm';
import { integer, pgTable, serial, text } from 'drizzle-orm/pg-core';
import { type AppOptions, type Command, defineApp, defineMachine, defineTransition, reject } from 'onceward';
import { z } from 'zod';
import { EMBEDDED } from './embedded.js';
import type { World } from './index.js';

export const wallets = pgTable('wallets', {
  id: text().primaryKey(),
  status: text().$type<'open' | 'closed'>().notNull(),
  balance: integer().notNull(),
  version: integer().notNull(),
});

/** No unique key on the request, so a second effect would show. */
export const ledger = pgTable('ledger', {
  id: serial().primaryKey(),
  requestId: text().notNull(),
  amount: integer().notNull(),
});

export const wallet = defineMachine({
  name: 'wallet',
  table: wallets,
  id: wallets.id,
  state: wallets.status,
  version: wallets.version,
  transitions: { debit: { from: ['open'], to: 'open' }, close: { from: ['open'], to: 'closed' } },
});

export const debit = defineTransition({
  name: 'debit',
  input: z.object({ walletId: z.string(), amount: z.int().positive() }),
  machine: wallet,
  event: 'debit',
  id: (input) => input.walletId,
  decide({ row, input, requestId, update, insert }) {
    update({ balance: row.balance - input.amount });
    insert(ledger, { requestId, amount: -input.amount });
    if (row.balance < input.amount) throw reject('INSUFFICIENT_FUNDS', 'Too low.', { balance: row.balance });
    return { balance: row.balance - input.amount };
  },
});

export const SETUPS = {
  'Postgres and Redis': {},
  'Postgres alone': { redis: null },
  PGlite: { redis: null, database: EMBEDDED },
};

/** An app with `debit` and these commands, and a wallet `w` that holds 1,000. */
export async function openBank(world: World, commands: Command[], options = {}, more: Partial<AppOptions<never>> = {}) {
  const app = defineApp({ name: 'bank', commands: [debit, ...commands], drizzle: { casing: 'snake_case' }, ...more });
  const once = await world.connect(app, options);
  await once.db.execute(sql`
    create table if not exists wallets (id text primary key, status text not null, balance int not null, version int not null);
    create table if not exists ledger (id serial primary key, request_id text not null, amount int not null);
    insert into wallets values ('w', 'open', 1000, 0) on conflict do nothing`);
  const effects = async () => (await once.db.select().from(ledger).orderBy(ledger.id)).map((row) => row.requestId);
  return { once, effects };
}
