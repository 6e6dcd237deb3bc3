import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { type Kit, startKit } from 'onceward/testing';
import app, { debit, openWallet } from './app.js';

let kit: Kit;
before(async () => {
  kit = await startKit();
});
after(() => kit.close());

test('a debit beyond the balance is rejected', async () => {
  const { run } = await kit.open(app);
  await run(openWallet, { walletId: 'w1', amount: 100 });

  const record = await run(debit, { walletId: 'w1', amount: 101 });

  assert.equal(record.error?.code, 'INSUFFICIENT_FUNDS');
});

test('a debit takes effect once, whatever is duplicated and wherever the worker dies', async () => {
  await kit.crashTest(async ({ open, send }) => {
    const { run, sql } = await open(app);
    await run(openWallet, { walletId: 'w1', amount: 100 });

    const record = await send(debit, { walletId: 'w1', amount: 30 });

    assert.deepEqual(record.result, { balance: 70 });
    assert.deepEqual(await sql('select amount from ledger order by id'), [{ amount: 100 }, { amount: -30 }]);
  });
});
