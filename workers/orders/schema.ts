import { sql } from 'drizzle-orm';
import { bigint, check, foreignKey, index, integer, pgTable, primaryKey, text, timestamp } from 'drizzle-orm/pg-core';

// Money is in whole cents. Every key starts with the tenant, which is the request's scope.

export const wallets = pgTable(
  'wallets',
  {
    tenantId: text().notNull(),
    walletId: text().notNull(),
    status: text({ enum: ['open'] })
      .notNull()
      .default('open'),
    balance: bigint({ mode: 'number' }).notNull().default(0),
    version: integer().notNull().default(0),
  },
  (table) => [
    primaryKey({ name: 'wallets_pk', columns: [table.tenantId, table.walletId] }),
    check('wallets_not_overdrawn', sql`${table.balance} >= 0`),
  ],
);

/** One entry for each change of a balance, so that a wallet's entries add up to it. */
export const ledger = pgTable(
  'ledger',
  {
    id: bigint({ mode: 'number' }).primaryKey().generatedAlwaysAsIdentity(),
    tenantId: text().notNull(),
    walletId: text().notNull(),
    amount: bigint({ mode: 'number' }).notNull(),
    requestId: text().notNull(),
    orderNo: text(),
    createdAt: timestamp({ withTimezone: true }).notNull().defaultNow(),
  },
  (table) => [index('ledger_by_wallet').on(table.tenantId, table.walletId, table.id)],
);

export const orders = pgTable(
  'orders',
  {
    tenantId: text().notNull(),
    orderNo: text().notNull(),
    walletId: text().notNull(),
    amount: bigint({ mode: 'number' }).notNull(),
    status: text({ enum: ['unpaid', 'paid', 'shipped', 'cancelled'] })
      .notNull()
      .default('unpaid'),
    paidAt: timestamp({ withTimezone: true }),
    version: integer().notNull().default(0),
  },
  (table) => [
    primaryKey({ name: 'orders_pk', columns: [table.tenantId, table.orderNo] }),
    foreignKey({
      name: 'orders_wallet_fk',
      columns: [table.tenantId, table.walletId],
      foreignColumns: [wallets.tenantId, wallets.walletId],
    }),
  ],
);
