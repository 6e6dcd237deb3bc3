import { notSent } from 'onceward';
import { type Kit, startKit } from 'onceward/testing';
import { afterAll, beforeAll } from 'vitest';
import { billingApp } from '../../../workers/billing/app.js';
import { dayOf } from '../../../workers/billing/calendar.js';
import { StandInProvider } from '../../../workers/billing/stand-in.js';
import { expect, test } from '../../support/index.js';

const DAY_MS = 86_400_000;

let kit: Kit;
beforeAll(async () => {
  kit = await startKit();
});
afterAll(() => kit.close());

/** The app at noon on day 0. `around[card]` wraps the provider's handling of each charge of that card. */
async function openBilling(pageSize) {
  const books = new StandInProvider();
  const around = {};
  const provider = {
    charge: (call) => (around[call.request.card] ?? ((charge) => charge()))(() => books.charge(call)),
    find: (reference) => books.find(reference),
  };
  const app = await kit.open(billingApp({ provider, pageSize }));
  const dayZero = Math.ceil(Date.now() / DAY_MS) * DAY_MS;
  const date = (day) => new Date(dayZero + day * DAY_MS).toISOString().slice(0, 10);
  const dayNumber = (text) => (Date.parse(text) - dayZero) / DAY_MS;
  const untilNoonOf = (day) => app.advance(dayZero + (day + 0.5) * DAY_MS - app.now().getTime());
  await untilNoonOf(0);
  let sent = 0;
  const send = (verb, subscriptionId, more, scope = 'acme', requestId = `request-${sent++}`) =>
    app.once.execute(`subscription.${verb}`, { subscriptionId, ...more }, { scope, requestId });
  return {
    ...app,
    ...{ books, provider, around, date, dayNumber, untilNoonOf, send },
    start: (id, card, scope, requestId) =>
      send('start', id, { card, amount: 900, startsOn: date(1) }, scope, requestId),
    /** What the provider has on its books for one subscription. */
    charges: (id, scope = 'acme') =>
      books.charges
        .filter(({ reference }) => reference.startsWith(`${scope}/renew:${id}:`))
        .map(({ at, card, status }) => `day ${dayNumber(dayOf(at))}: ${card} ${status}`),
  };
}

test('two months of renewals bill nobody twice', async () => {
  const billing = await openBilling(3);
  const { around, books, charges, date, once, provider, send, sql, start, untilNoonOf } = billing;
  await start('plain', 'good');
  await start('plain', 'other', 'bolt');
  for (const id of ['twice', 'lapses', 'quits']) await start(id, 'bad');
  await start('leaves', 'good');

  // These cards change before the renewal exists, and while its charge is on the way.
  await start('early', 'good');
  await send('change-card', 'early', { card: 'bad-new' });
  await start('meanwhile', 'bad-old');
  around['bad-old'] = (charge) => send('change-card', 'meanwhile', { card: 'good' }).then(charge);

  // One call is lost on the way there, and two answers on the way back. The look-up finds only one of those.
  for (const card of ['unsent', 'unheard', 'unlisted']) {
    await start(card, card);
    around[card] = async (charge) => {
      delete around[card];
      if (card !== 'unsent') await charge();
      throw new Error('The connection broke.');
    };
  }
  provider.find = async (reference) => (reference.includes('unlisted') ? undefined : books.find(reference));

  await untilNoonOf(3);
  // The ticks of days 2 and 3 have met this renewal asleep.
  expect((await once.lookup(`renew:twice:${date(1)}`, { scope: 'acme' })).suspended.for).toBe('signal');
  await send('change-card', 'twice', { card: 'bad-too' });
  await send('change-card', 'early', { card: 'good' });
  await send('cancel', 'quits');
  await untilNoonOf(5);
  await send('change-card', 'twice', { card: 'good' });
  await send('cancel', 'leaves');
  await untilNoonOf(59);

  const [{ due }] = await sql(`select ($1::date + interval '1 month')::date::text as due`, [date(1)]);
  const second = (card) => `day ${billing.dayNumber(due)}: ${card} paid`;
  const declined = (card, ...days) => days.map((day) => `day ${day}: ${card} declined`);
  expect(charges('plain')).toEqual(['day 1: good paid', second('good')]);
  expect(charges('plain', 'bolt')).toEqual(['day 1: other paid', second('other')]);
  expect(charges('twice')).toEqual([
    ...declined('bad', 1, 2),
    ...declined('bad-too', 3, 4),
    'day 5: good paid',
    second('good'),
  ]);
  expect(charges('lapses')).toEqual(declined('bad', 1, 2, 4, 8));
  expect(charges('quits')).toEqual(declined('bad', 1, 2));
  expect(charges('leaves')).toEqual(['day 1: good paid']);
  expect(charges('early')).toEqual([...declined('bad-new', 1, 2), 'day 3: good paid', second('good')]);
  expect(charges('meanwhile')).toEqual([...declined('bad-old', 1), 'day 1: good paid', second('good')]);
  for (const card of ['unsent', 'unheard', 'unlisted'])
    expect(charges(card)).toEqual([`day 1: ${card} paid`, second(card)]);

  const paid = books.charges.filter(({ status }) => status === 'paid').map(({ id }) => id);
  expect((await sql('select charge_id from invoices')).map((row) => row.charge_id).sort()).toEqual(paid.sort());
  expect(
    await sql(`select subscription_id as id, status from subscriptions where status <> 'active' order by 1`),
  ).toEqual([
    { id: 'lapses', status: 'lapsed' },
    { id: 'leaves', status: 'cancelled' },
    { id: 'quits', status: 'cancelled' },
  ]);
  expect((await send('change-card', 'lapses', { card: 'good' })).error.code).toBe('NOT_ACTIVE');
  expect((await send('start', 'old', { card: 'good', amount: 1, startsOn: date(58) })).error.code).toBe(
    'STARTS_IN_PAST',
  );
});

test("a night's pages share the provider's throttle, and pass a renewal whose id is taken", async () => {
  const { around, books, charges, date, sql, start, untilNoonOf } = await openBilling(10);
  await start('a-clash', 'good', 'acme', `renew:a-clash:${date(1)}`);
  await sql(
    `insert into subscriptions (tenant_id, subscription_id, amount, card, starts_on)
     select 'tenant-' || n % 3, n, 900, 'good', $1 from generate_series(1, 30) n`,
    [date(1)],
  );
  around.good = () => {
    delete around.good;
    throw notSent(new Error('Too many calls.'), { retryAfterMs: 600_000 });
  };
  await untilNoonOf(1);

  expect(charges('a-clash')).toEqual([]);
  expect(new Set(books.charges.map(({ reference }) => reference)).size).toBe(30);
  expect(books.charges).toHaveLength(30);
  // One refusal holds back the calls of all tenants, but for those that had their turns already.
  const minutes = books.charges.map(({ at }) => at.getUTCMinutes());
  expect(minutes.filter((minute) => minute < 10).length).toBeLessThan(10);
});

test('a call that stays in doubt parks its renewal, and later nights charge nothing', async () => {
  const { around, charges, date, once, provider, start, untilNoonOf } = await openBilling();
  await start('doubt', 'good');
  around.good = (charge) => charge().then(() => Promise.reject(new Error('The connection broke.')));
  provider.find = () => Promise.reject(new Error('The look-up is down.'));
  await untilNoonOf(4);

  const renewal = await once.lookup(`renew:doubt:${date(1)}`, { scope: 'acme' });
  expect(renewal).toMatchObject({ status: 'parked', reason: 'in_doubt' });
  expect(charges('doubt')).toEqual(['day 1: good paid']);
});

test('a subscription of the 31st is due on the last day of a short month, and catches up by a month each night', async () => {
  const { sql, untilNoonOf } = await openBilling();
  await sql(`insert into subscriptions (tenant_id, subscription_id, amount, card, starts_on)
    values ('acme', 'behind', 900, 'good', '2024-01-31')`);
  await untilNoonOf(4);

  const days = (await sql('select due_on::text from invoices order by 1')).map((row) => row.due_on);
  expect(days).toEqual(['2024-01-31', '2024-02-29', '2024-03-31', '2024-04-30']);
});
