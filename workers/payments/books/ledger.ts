import { eq, sql } from 'drizzle-orm';
import type { Transaction } from 'onceward';
import { ledger, type Operation } from '../schema.js';
import type { Reader } from './rows.js';

const ENTRIES = {
  capture: { debit: 'provider', credit: 'sales' },
  refund: { debit: 'refunds', credit: 'provider' },
  refund_reversal: { debit: 'provider', credit: 'refunds' },
} as const;

export async function post(
  tx: Transaction,
  entry: keyof typeof ENTRIES,
  { operationId, tenantId, paymentId, currency }: Operation,
  amount: number,
): Promise<void> {
  await tx.insert(ledger).values({ operationId, entry, tenantId, paymentId, currency, amount, ...ENTRIES[entry] });
}

/** Debits less credits, by currency and account. Each currency's accounts add up to zero. */
export async function balances(db: Reader, tenantId: string): Promise<Record<string, Record<string, number>>> {
  const { currency, debit, credit, amount } = ledger;
  const totals = await db
    .select({ currency, debit, credit, amount: sql`sum(${amount})`.mapWith(Number) })
    .from(ledger)
    .where(eq(ledger.tenantId, tenantId))
    .groupBy(currency, debit, credit);
  const byCurrency: Record<string, Record<(typeof totals)[number]['debit'], number>> = {};
  for (const total of totals) {
    const accounts = byCurrency[total.currency] ?? { provider: 0, sales: 0, refunds: 0 };
    accounts[total.debit] += total.amount;
    accounts[total.credit] -= total.amount;
    byCurrency[total.currency] = accounts;
  }
  return byCurrency;
}
