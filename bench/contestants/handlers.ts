import { gte, sql } from 'drizzle-orm';
import { defineCommand } from 'onceward';
import { debitInput, oncewardWith, wallet } from '../onceward.js';
import { ledger, wallets } from '../tables.js';

export default oncewardWith(
  defineCommand({
    name: 'wallet.debit',
    input: debitInput,
    entity: (input) => wallet.entity(input.walletId),
    async handle({ input: { walletId, amount }, tx, requestId }) {
      const { balance } = await wallet.apply(tx, walletId, 'debit', {
        where: gte(wallets.balance, amount),
        set: { balance: sql`${wallets.balance} - ${amount}` },
      });
      await tx.insert(ledger).values({ requestId, walletId, amount: -amount });
      return { balance };
    },
  }),
);
