import { and, eq } from 'drizzle-orm';
import { type Database, defineCommand, defineMachine, defineTransition, reject } from 'onceward';
import { z } from 'zod';
import { cents, reference } from './fields.js';
import { ledger, wallets } from './schema.js';

// Far enough below 2^53 that refunds on top of it stay exact.
const MAX_BALANCE = 1e15;

export const wallet = defineMachine({
  name: 'wallet',
  table: wallets,
  id: wallets.walletId,
  state: wallets.status,
  version: wallets.version,
  scope: wallets.tenantId,
  transitions: {
    credit: { from: ['open'], to: 'open' },
    debit: { from: ['open'], to: 'open' },
  },
});

export async function findWallet(
  db: Pick<Database, 'select'>,
  scope: string,
  walletId: string,
): Promise<{ walletId: string; balance: number } | undefined> {
  const [found] = await db
    .select({ walletId: wallets.walletId, balance: wallets.balance })
    .from(wallets)
    .where(and(eq(wallets.tenantId, scope), eq(wallets.walletId, walletId)));
  return found;
}

export function insufficientFunds(balance: number): Error {
  return reject('INSUFFICIENT_FUNDS', 'The balance is too low.', { balance });
}

function balanceLimit(): Error {
  return reject('BALANCE_LIMIT', 'The wallet cannot hold that much.');
}

export const openWallet = defineCommand({
  name: 'wallet.open',
  description: 'Opens an empty wallet. One that exists is left as it is.',
  input: z.strictObject({ walletId: reference }),
  entity: (input) => wallet.entity(input.walletId),
  async handle({ input: { walletId }, tx, scope }) {
    await tx.insert(wallets).values({ tenantId: scope, walletId }).onConflictDoNothing();
    return { walletId };
  },
});

// Credit, debit and transfer are pure decisions on rows, so they are transitions: a busy wallet's requests share one commit.

const movement = z.strictObject({ walletId: reference, amount: cents });

export const creditWallet = defineTransition({
  name: 'wallet.credit',
  description: 'Adds money to a wallet.',
  input: movement,
  machine: wallet,
  event: 'credit',
  id: (input) => input.walletId,
  decide({ row, input: { walletId, amount }, requestId, scope, update, insert, emit }) {
    const balance = row.balance + amount;
    if (balance > MAX_BALANCE) throw balanceLimit();
    update({ balance });
    insert(ledger, { tenantId: scope, walletId, amount, requestId });
    emit('wallet.credited', { walletId, amount, balance });
    return { walletId, balance };
  },
});

export const debitWallet = defineTransition({
  name: 'wallet.debit',
  description: 'Takes money from a wallet, if it holds enough.',
  input: movement,
  machine: wallet,
  event: 'debit',
  id: (input) => input.walletId,
  decide({ row, input: { walletId, amount }, requestId, scope, update, insert, emit }) {
    const balance = row.balance - amount;
    if (balance < 0) throw insufficientFunds(row.balance);
    update({ balance });
    insert(ledger, { tenantId: scope, walletId, amount: -amount, requestId });
    emit('wallet.debited', { walletId, amount, balance });
    return { walletId, balance };
  },
});

export const transfer = defineTransition({
  name: 'wallet.transfer',
  description: 'Moves money between two wallets of one tenant.',
  input: z.strictObject({ from: reference, to: reference, amount: cents }),
  rows: {
    from: { machine: wallet, event: 'debit', id: (input) => input.from },
    to: { machine: wallet, event: 'credit', id: (input) => input.to },
  },
  decide({ rows: { from, to }, input: { amount }, requestId, scope, update, insert, emit }) {
    if (from.balance < amount) throw insufficientFunds(from.balance);
    if (to.balance + amount > MAX_BALANCE) throw balanceLimit();
    update('from', { balance: from.balance - amount });
    update('to', { balance: to.balance + amount });
    insert(ledger, [
      { tenantId: scope, walletId: from.walletId, amount: -amount, requestId },
      { tenantId: scope, walletId: to.walletId, amount, requestId },
    ]);
    emit('wallet.transferred', { from: from.walletId, to: to.walletId, amount });
    return { walletId: from.walletId, balance: from.balance - amount };
  },
});
