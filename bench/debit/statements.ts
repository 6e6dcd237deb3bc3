// The debit as the contestants without a state machine write it.
import { and, eq, gte, sql } from 'drizzle-orm';
import type { NodePgDatabase } from 'drizzle-orm/node-postgres';
import { ledger, wallets } from './tables.js';
import type { Debit } from './workload.js';

type Writer = Pick<NodePgDatabase, 'update' | 'insert'>;

/** Gives `undefined` if the wallet is closed or short. */
export async function withdraw(tx: Writer, { walletId, amount }: Debit): Promise<{ balance: number } | undefined> {
  const [row] = await tx
    .update(wallets)
    .set({ balance: sql`${wallets.balance} - ${amount}`, version: sql`${wallets.version} + 1` })
    .where(and(eq(wallets.id, walletId), eq(wallets.status, 'open'), gte(wallets.balance, amount)))
    .returning({ balance: wallets.balance });
  return row;
}

export async function enter(tx: Writer, { requestId, walletId, amount }: Debit): Promise<void> {
  await tx.insert(ledger).values({ requestId, walletId, amount: -amount });
}

/** Takes the two wallets in one order, as a careful team would, so that no two transfers deadlock. */
export async function transfer(tx: Writer, debit: Debit): Promise<{ balance: number } | undefined> {
  const { requestId, walletId, amount, to = '' } = debit;
  const credit = (): Promise<unknown> => withdraw(tx, { requestId, walletId: to, amount: -amount });
  if (to < walletId) await credit();
  const row = await withdraw(tx, debit);
  if (!row) throw new Error('The wallet is closed or short.');
  if (to > walletId) await credit();
  await tx.insert(ledger).values([
    { requestId, walletId, amount: -amount },
    { requestId, walletId: to, amount },
  ]);
  return row;
}

export const SENT = 'select * from unnest($1::text[], $2::text[], $3::int[]) as sent (request_id, wallet_id, amount)';

/** The values of `SENT`. */
export function columnsOf(debits: Debit[]): unknown[] {
  return (['requestId', 'walletId', 'amount'] as const).map((field) => debits.map((debit) => debit[field]));
}

/** Ends a `with` that defines `debits`. It guards each wallet's total, so no debit has a result or refusal of its own. */
export const APPLY_DEBITS = `
  totals as (select wallet_id, sum(amount) as total, count(*) as entries from debits group by wallet_id),
  paid as (
    update wallets set balance = balance - total, version = version + entries from totals
    where id = wallet_id and status = 'open' and balance >= total returning id
  )
  insert into ledger select request_id, wallet_id, -amount from debits where wallet_id in (table paid)`;
