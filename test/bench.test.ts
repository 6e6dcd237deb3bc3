import { checkLedger, createTables } from '../bench/debit/tables.js';
import { debitsFrom, withRepeats } from '../bench/debit/workload.js';
import { RATE, rateRatio } from '../bench/harness/suite.js';
import { report } from '../bench/report/tables.js';
import { expect, test } from './support/index.js';

test('the workload sends one command in five twice', () => {
  const debits = debitsFrom(0, 1000, 'uniform');
  const submissions = withRepeats(debits);
  expect(new Set(debits.map((debit) => debit.requestId)).size).toBe(1000);
  expect(new Set(submissions).size).toBe(1000);
  expect(submissions).toHaveLength(1200);
  expect(new Set(debitsFrom(0, 100, 'hot').map((debit) => debit.walletId))).toEqual(new Set(['w1']));
});

test('a figure does not count with a lost debit, a wrong balance or a double debit', async ({ world }) => {
  const [{ requestId, walletId, amount }] = debitsFrom(0, 1, 'uniform');
  const check = () => checkLedger(world.pool, 1, 'uniform');
  const enter = `insert into ledger values ('${requestId}', '${walletId}', -${amount});`;
  const debit = `update wallets set balance = balance - ${amount}, version = version + 1 where id = '${walletId}';`;
  await createTables(world.pool, 'uniform');
  await expect(check()).rejects.toThrow('"missing_entries":1');
  await world.sql(enter);
  await expect(check()).rejects.toThrow('"wrong_wallets":1');
  await world.sql(debit);
  await check();
  await world.sql(enter + debit);
  await expect(check()).rejects.toThrow('"extra_entries":1');
});

test('ratios are taken round by round, and their median meets a target or misses it', () => {
  const rounds = (...rates) => rates.map((rate) => ({ [RATE]: rate }));
  const targets = [rateRatio('other', 'base', 5), rateRatio('other', 'base', 5.1), rateRatio('other', 'absent', 1)];
  const text = report({ targets }, { contestants: { base: rounds(100, 200), other: rounds(400, 1200) } });
  expect(text).toContain('| other | 800 (400 to 1,200) |');
  expect(text).toContain('| 5× (4 to 6) | at least 5× | met |');
  expect(text).toContain('| 5× (4 to 6) | at least 5.1× | **missed** |');
  expect(text).not.toContain('absent');
});
