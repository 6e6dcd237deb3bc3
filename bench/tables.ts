import { bigint, integer, pgTable, text } from 'drizzle-orm/pg-core';
import type { Pool } from 'pg';
import { type Debit, type Load, OPENING_BALANCE, WALLETS } from './workload.js';

export const wallets = pgTable('wallets', {
  id: text('id').primaryKey(),
  status: text('status', { enum: ['open', 'closed'] }).notNull(),
  balance: bigint('balance', { mode: 'number' }).notNull(),
  version: integer('version').notNull(),
});

/** It has no unique key, so a debit that ran twice shows. */
export const ledger = pgTable('ledger', {
  requestId: text('request_id').notNull(),
  walletId: text('wallet_id').notNull(),
  amount: integer('amount').notNull(),
});

export async function createTables(pool: Pool, load: Load): Promise<void> {
  await pool.query(`
    create table wallets (id text primary key, status text not null, balance bigint not null, version int not null);
    create table ledger (request_id text not null, wallet_id text not null, amount int not null);
    insert into wallets select 'w' || n, 'open', ${OPENING_BALANCE}, 0 from generate_series(1, ${WALLETS[load]}) n;
    analyze wallets`);
}

/** Throws unless each debit is in the ledger once, and each wallet's balance and version agree with it. */
export async function checkLedger(pool: Pool, debits: Debit[]): Promise<void> {
  const { rows } = await pool.query(
    `with sent as (
       select "requestId", "walletId", -amount from json_to_recordset($1) as ("requestId" text, "walletId" text, amount int)
     ), totals as (
       select wallet_id as id, sum(amount) as moved, count(*) as entries from ledger group by wallet_id
     )
     select
       (select count(*)::int from (table sent except all table ledger) lost) as missing_entries,
       (select count(*)::int from (table ledger except all table sent) extra) as extra_entries,
       (select count(*)::int from wallets left join totals using (id)
         where balance <> $2::bigint + coalesce(moved, 0) or version <> coalesce(entries, 0)) as wrong_wallets`,
    [JSON.stringify(debits), OPENING_BALANCE],
  );
  if (Object.values(rows[0]).some(Boolean)) throw new Error(`The ledger is wrong: ${JSON.stringify(rows[0])}`);
}
