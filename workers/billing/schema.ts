import { sql } from 'drizzle-orm';
import { date, foreignKey, index, integer, pgTable, primaryKey, text } from 'drizzle-orm/pg-core';

// Money is in whole cents. Every key starts with the tenant, which is the request's scope.

export const subscriptions = pgTable(
  'subscriptions',
  {
    tenantId: text().notNull(),
    subscriptionId: text().notNull(),
    status: text({ enum: ['active', 'cancelled', 'lapsed'] })
      .notNull()
      .default('active'),
    amount: integer().notNull(),
    /** The provider's token for the card. */
    card: text().notNull(),
    startsOn: date().notNull(),
    monthsPaid: integer().notNull().default(0),
    /** It is counted from the start, so a subscription of the 31st returns to the 31st after a short month. */
    dueOn: date().notNull().generatedAlwaysAs(sql`(starts_on + make_interval(months => months_paid))::date`),
  },
  (table) => [
    primaryKey({ name: 'subscriptions_pk', columns: [table.tenantId, table.subscriptionId] }),
    index('subscriptions_due').on(table.dueOn, table.tenantId, table.subscriptionId).where(sql`status = 'active'`),
  ],
);

/** One for each month that was paid. */
export const invoices = pgTable(
  'invoices',
  {
    tenantId: text().notNull(),
    subscriptionId: text().notNull(),
    dueOn: date().notNull(),
    amount: integer().notNull(),
    chargeId: text().notNull(),
  },
  (table) => [
    primaryKey({ name: 'invoices_pk', columns: [table.tenantId, table.subscriptionId, table.dueOn] }),
    foreignKey({
      name: 'invoices_subscription_fk',
      columns: [table.tenantId, table.subscriptionId],
      foreignColumns: [subscriptions.tenantId, subscriptions.subscriptionId],
    }),
  ],
);
