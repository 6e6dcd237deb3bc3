import { defineTransition, reject } from 'onceward';
import { debitInput, oncewardWith, wallet } from '../onceward.js';
import { ledger } from '../tables.js';

export const debit = defineTransition({
  name: 'wallet.debit',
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

export default oncewardWith(debit);
