import { clientOf } from '../../http/api.js';
import { expect, test } from '../../support/index.js';

const APP = 'workers/orders/app.ts';
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));

async function startShop(world, funds) {
  await world.spawn('migrate', APP);
  const keys = { ONCEWARD_API_KEYS: 'acme:key-a,bolt:key-b' };
  const [api] = await Promise.all([
    world.spawn('serve', APP, keys),
    world.spawn('work', APP),
    world.spawn('work', APP),
  ]);
  const [acme, bolt] = ['key-a', 'key-b'].map((key) => {
    const { send, get } = clientOf(api.url, { authorization: `Bearer ${key}` });
    const run = async (command, input) => {
      const { body } = await send(command, crypto.randomUUID(), input);
      expect(body.request ?? body).toMatchObject({ final: true });
      return body.result ?? body.request.error.code;
    };
    return { run, read: async (path) => (await get(path)).body };
  });
  await acme.run('wallet.open', { walletId: 'w' });
  await acme.run('wallet.credit', { walletId: 'w', amount: funds });
  return { ...acme, bolt };
}

test('an order is created, paid and shipped once under many ids, for its own tenant only', async ({ world }) => {
  const { run, read, bolt } = await startShop(world, 1000);
  const order = { orderNo: 'A', walletId: 'w', amount: 600 };
  const created = await times(30, () => run('order.create', order));
  expect(created.filter((result) => result.created)).toHaveLength(1);
  for (const result of created) expect(result).toMatchObject(order);
  expect(await run('order.create', { ...order, amount: 1 })).toBe('ORDER_NO_TAKEN');
  expect(await run('order.ship', { orderNo: 'A' })).toBe('ILLEGAL_TRANSITION');
  for (const paid of await times(30, () => run('order.pay', { orderNo: 'A' }))) expect(paid.status).toBe('paid');

  await run('order.create', { ...order, orderNo: 'B' });
  expect(await run('order.pay', { orderNo: 'B' })).toBe('INSUFFICIENT_FUNDS');
  expect((await read('/orders/B')).status).toBe('unpaid');
  for (const shipped of await times(3, () => run('order.ship', { orderNo: 'A' })))
    expect(shipped.status).toBe('shipped');
  expect(await run('order.cancel', { orderNo: 'A' })).toBe('ILLEGAL_TRANSITION');
  expect(await read('/wallets/w')).toMatchObject({ balance: 400, ledger: [{ amount: -600 }, { amount: 1000 }] });

  expect(await bolt.run('order.cancel', { orderNo: 'B' })).toBe('ENTITY_NOT_FOUND');
  expect(await bolt.run('wallet.debit', { walletId: 'w', amount: 1 })).toBe('ENTITY_NOT_FOUND');
  expect(await bolt.run('order.create', order)).toBe('ENTITY_NOT_FOUND');
  for (const path of ['/orders/A', '/wallets/w', '/orders/%00']) expect((await bolt.read(path)).code).toBe('NOT_FOUND');
});

test('money is conserved while pay races cancel and debits race both', async ({ world }) => {
  const { run, read } = await startShop(world, 1000);
  await times(40, (n) => run('order.create', { orderNo: `o${n}`, walletId: 'w', amount: 70 }));
  const outcomes = await times(40, async (n) => {
    const [first, second] = n % 2 ? ['pay', 'cancel'] : ['cancel', 'pay'];
    const [debit] = await Promise.all([
      run('wallet.debit', { walletId: 'w', amount: 20 }),
      ...[first, second, first, second].map((verb) => run(`order.${verb}`, { orderNo: `o${n}` })),
    ]);
    return debit;
  });
  const balance = 1000 - 20 * outcomes.filter((debit) => debit !== 'INSUFFICIENT_FUNDS').length;
  expect((await read('/wallets/w')).balance).toBe(balance);
  expect(await world.sql('select sum(amount)::int from ledger')).toEqual([{ sum: balance }]);
  expect(await world.count(`orders where status = 'cancelled'`)).toBe(40);
  const entries = await world.sql(
    'select array_agg(amount::int order by id) as amounts from ledger where order_no is not null group by order_no',
  );
  expect(entries.length).toBeGreaterThan(0);
  expect(entries).toHaveLength(await world.count('orders where paid_at is not null'));
  for (const { amounts } of entries) expect(amounts).toEqual([-70, 70]);
});

test('transfers in both directions conserve money, and stay within their tenant', async ({ world }) => {
  const { run, read, bolt } = await startShop(world, 100);
  await run('wallet.open', { walletId: 'v' });
  await bolt.run('wallet.open', { walletId: 'theirs' });
  expect(await run('wallet.transfer', { from: 'w', to: 'theirs', amount: 1 })).toBe('ENTITY_NOT_FOUND');
  expect(await run('wallet.transfer', { from: 'w', to: 'w', amount: 1 })).toBe('SAME_ENTITY');
  expect(await run('wallet.transfer', { from: 'w', to: 'v', amount: 101 })).toBe('INSUFFICIENT_FUNDS');
  const ends = (n) => (n % 2 ? { from: 'v', to: 'w' } : { from: 'w', to: 'v' });
  const outcomes = await times(40, (n) => run('wallet.transfer', { ...ends(n), amount: 30 }));
  const net = outcomes.reduce((sum, outcome, n) => sum + (outcome.walletId ? (n % 2 ? -30 : 30) : 0), 0);
  expect([(await read('/wallets/w')).balance, (await read('/wallets/v')).balance]).toEqual([100 - net, net]);
  expect(await world.sql('select sum(amount)::int as sum from ledger')).toEqual([{ sum: 100 }]);
});
