import { defineApp, defineCommand, defineMachine, defineTransition, reject } from 'onceward';
import { z } from 'zod';
import { ledger, wallets } from './schema.js';

const walletId = z.string().min(1).max(100);
const amount = z.int32().positive();

const wallet = defineMachine({
  name: 'wallet',
  table: wallets,
  id: wallets.id,
  state: wallets.status,
  version: wallets.version,
  transitions: { debit: { from: ['open'], to: 'open' }, close: { from: ['open'], to: 'closed' } },
});

// A handler runs any SQL, in one transaction with its result.
export const openWallet = defineCommand({
  name: 'wallet.open',
  input: z.object({ walletId, amount }),
  entity: (input) => wallet.entity(input.walletId),
  async handle({ input: { walletId, amount }, tx, requestId }) {
    const [opened] = await tx
      .insert(wallets)
      .values({ id: walletId, balance: amount })
      .onConflictDoNothing()
      .returning();
    if (!opened) throw reject('WALLET_EXISTS', 'That wallet exists already.');
    await tx.insert(ledger).values({ requestId, walletId, amount });
    return { balance: opened.balance };
  },
});

// A transition is a pure decision on one row, so hundreds can share a commit.
export const debit = defineTransition({
  name: 'wallet.debit',
  input: z.object({ walletId, amount }),
  machine: wallet,
  event: 'debit',
  id: (input) => input.walletId,
  decide({ row, input, requestId, update, insert }) {
    const balance = row.balance - input.amount;
    if (balance < 0) throw reject('INSUFFICIENT_FUNDS', 'The balance is too low.');
    update({ balance });
    insert(ledger, { requestId, walletId: row.id, amount: -input.amount });
    return { balance };
  },
});

export default defineApp({
  name: 'wallets',
  commands: [openWallet, debit],
  expose: [openWallet, debit],
  migrations: new URL('./migrations', import.meta.url),
  drizzle: { casing: 'snake_case' },
  examples: [
    { title: 'Open a wallet', send: openWallet, requestId: 'open-1', input: { walletId: 'w1', amount: 1000 } },
    { title: 'Debit it', send: debit, requestId: 'debit-1', input: { walletId: 'w1', amount: 100 } },
    {
      title: 'Send that again: it is replayed',
      send: debit,
      requestId: 'debit-1',
      input: { walletId: 'w1', amount: 100 },
    },
    { title: 'Look it up', lookup: 'debit-1' },
  ],
});
