import { openBank } from '../support/bank.js';
import { expect, test } from '../support/index.js';

test('distributing is refused without Citus, and changes nothing', async ({ world }) => {
  const { once } = await openBank(world, []);
  await expect(once.migrate({ distribute: true })).rejects.toThrow(/needs Citus/);
  expect(await once.execute('debit', { walletId: 'w', amount: 1 }, { requestId: 'r' })).toMatchObject({
    status: 'succeeded',
  });
});
