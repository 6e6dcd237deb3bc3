import { integer, pgTable, text } from 'drizzle-orm/pg-core';

export const wallets = pgTable('wallets', {
  id: text().primaryKey(),
  status: text({ enum: ['open', 'closed'] })
    .notNull()
    .default('open'),
  balance: integer().notNull(),
  version: integer().notNull().default(0),
});

export const ledger = pgTable('ledger', {
  id: integer().primaryKey().generatedAlwaysAsIdentity(),
  requestId: text().notNull(),
  walletId: text()
    .notNull()
    .references(() => wallets.id),
  amount: integer().notNull(),
});
