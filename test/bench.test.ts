import { report } from '../bench/report.js';
import { checkLedger, createTables } from '../bench/tables.js';
import { workload } from '../bench/workload.js';
import { expect, test } from './support/index.js';

test('the workload sends one command in five twice', () => {
  const { debits, submissions } = workload('uniform', 1000);
  expect(new Set(debits.map((debit) => debit.requestId)).size).toBe(1000);
  expect(new Set(submissions).size).toBe(1000);
  expect(submissions).toHaveLength(1200);
  expect(new Set(workload('hot', 100).debits.map((debit) => debit.walletId))).toEqual(new Set(['w1']));
});

test('a figure does not count with a lost debit, a wrong balance or a double debit', async ({ world }) => {
  const check = () => checkLedger(world.pool, [{ requestId: 'a', walletId: 'w1', amount: 5 }]);
  const enter = "insert into ledger values ('a', 'w1', -5);";
  const debit = 'update wallets set balance = balance - 5, version = version + 1;';
  await createTables(world.pool, 'hot');
  await expect(check()).rejects.toThrow('"missing_entries":1');
  await world.sql(enter);
  await expect(check()).rejects.toThrow('"wrong_wallets":1');
  await world.sql(debit);
  await check();
  await world.sql(enter + debit);
  await expect(check()).rejects.toThrow('"extra_entries":1');
});

test('ratios are taken round by round', () => {
  const rates = new Map(Object.entries({ base: [100, 200], other: [400, 1200] }));
  expect(report(new Map([['hot', rates]]), 'base')).toContain('| other | 800 (400 to 1,200) | 5.00 (4.00 to 6.00) |');
});
