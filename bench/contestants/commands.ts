// The debit as each of Onceward's kinds of command.
import { gte, sql } from 'drizzle-orm';
import { type Command, defineCommand, defineMachine, defineTransition, defineWorkflow, reject } from 'onceward';
import { z } from 'zod';
import { enter, withdraw } from '../debit/statements.js';
import { ledger, wallets } from '../debit/tables.js';

export const DEBIT = 'wallet.debit';
export const debitInput = z.object({ walletId: z.string(), amount: z.int().positive() });

const wallet = defineMachine({
  name: 'wallet',
  table: wallets,
  id: wallets.id,
  state: wallets.status,
  version: wallets.version,
  transitions: { debit: { from: ['open'], to: 'open' }, credit: { from: ['open'], to: 'open' } },
});

export const transition = defineTransition({
  name: DEBIT,
  input: debitInput,
  machine: wallet,
  event: 'debit',
  id: (input) => input.walletId,
  decide({ row, input, requestId, update, insert }) {
    if (row.balance < input.amount) throw reject('INSUFFICIENT_FUNDS', 'The balance is too low.');
    const balance = row.balance - input.amount;
    update({ balance });
    insert(ledger, { requestId, walletId: row.id, amount: -input.amount });
    return { balance };
  },
});

export const transfer = defineTransition({
  name: DEBIT,
  input: debitInput.extend({ to: z.string() }),
  rows: {
    from: { machine: wallet, event: 'debit', id: (input) => input.walletId },
    to: { machine: wallet, event: 'credit', id: (input) => input.to },
  },
  decide({ rows: { from, to }, input: { amount }, requestId, update, insert }) {
    if (from.balance < amount) throw reject('INSUFFICIENT_FUNDS', 'The balance is too low.');
    update('from', { balance: from.balance - amount });
    update('to', { balance: to.balance + amount });
    insert(ledger, [
      { requestId, walletId: from.id, amount: -amount },
      { requestId, walletId: to.id, amount },
    ]);
    return { balance: from.balance - amount };
  },
});

function debitHandler(shareTransaction: boolean): Command {
  return defineCommand({
    shareTransaction,
    name: DEBIT,
    input: debitInput,
    entity: (input) => wallet.entity(input.walletId),
    async handle({ input: { walletId, amount }, tx, requestId }) {
      const { balance } = await wallet.apply(tx, walletId, 'debit', {
        where: gte(wallets.balance, amount),
        set: { balance: sql`${wallets.balance} - ${amount}` },
      });
      await enter(tx, { requestId, walletId, amount });
      return { balance };
    },
  });
}

export const handler = debitHandler(false);
export const sharedHandler = debitHandler(true);

export function workflow(charge: (requestId: string) => Promise<number>): Command {
  return defineWorkflow({
    name: DEBIT,
    input: debitInput,
    async handle({ input, requestId, step }) {
      const debit = { requestId, ...input };
      const row = await step.transaction('reserve', ({ tx }) => withdraw(tx, debit));
      if (!row) throw reject('INSUFFICIENT_FUNDS', 'The balance is too low.');
      const chargeId = await step.call('charge', { request: requestId, send: ({ request }) => charge(request) });
      await step.transaction('settle', ({ tx }) => enter(tx, debit));
      return { chargeId };
    },
  });
}

/** The call first, so that no transaction paces how calls begin. */
export function callFirst(charge: (requestId: string) => Promise<number>): Command {
  return defineWorkflow({
    name: DEBIT,
    input: debitInput,
    async handle({ input, requestId, step }) {
      const debit = { requestId, ...input };
      const chargeId = await step.call('charge', { request: requestId, send: ({ request }) => charge(request) });
      await step.transaction('book', async ({ tx }) => (await withdraw(tx, debit)) && enter(tx, debit));
      return { chargeId };
    },
  });
}
