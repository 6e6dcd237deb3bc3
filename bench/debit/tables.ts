import { bigint, integer, pgTable, text } from 'drizzle-orm/pg-core';
import type { ClientBase } from 'pg';
import { expectedLedger, type Load, OPENING_BALANCE, WALLETS } from './workload.js';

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

export type Sql = Pick<ClientBase, 'query'>;

export async function createTables(sql: Sql, load: Load): Promise<void> {
  await sql.query(`
    drop table if exists wallets, ledger;
    create table wallets (id text primary key, status text not null, balance bigint not null, version int not null);
    create table ledger (request_id text not null, wallet_id text not null, amount int not null);
    insert into wallets select 'w' || n, 'open', ${OPENING_BALANCE}, 0 from generate_series(1, ${WALLETS[load]}) n;
    analyze wallets`);
}

/** Throws unless each of the first `count` debits is in the ledger once, and each wallet agrees with the ledger. */
export async function checkLedger(sql: Sql, count: number, load: Load): Promise<void> {
  const { rows } = await sql.query(`
    with sent as (${expectedLedger(count, load)}),
      totals as (select wallet_id as id, sum(amount) as moved, count(*) as entries from ledger group by wallet_id),
      lost as (select count(*)::int as entries from (table sent except all table ledger) lost)
    select entries as missing_entries,
      (select count(*)::int from ledger) + entries - (select count(*)::int from sent) as extra_entries,
      (select count(*)::int from wallets left join totals using (id)
        where balance <> ${OPENING_BALANCE} + coalesce(moved, 0) or version <> coalesce(totals.entries, 0)) as wrong_wallets
    from lost`);
  if (Object.values(rows[0]).some(Boolean)) throw new Error(`The ledger is wrong: ${JSON.stringify(rows[0])}`);
}
