import { defineCommand, defineWorkflow, webhookSink } from 'onceward';
import { z } from 'zod';
import { commands } from '../http/admin/app.js';
import { openAdmin } from '../http/admin/port.js';
import { test } from '../support/browser.js';
import { expect, until, untilEqual } from '../support/index.js';
import { card, openShop, scope } from '../workers/payments/shop.js';
import { button, confirm, find, keys, park, row, see, serveOnLoopback, signIn } from './operator.js';

test('an operator finds a payment in doubt by its id, resolves it, and sees it succeed', async ({ world, page }) => {
  const { submit, reach, stripe, once } = await openShop(world, { attempts: 2 });
  Object.assign(stripe, { faults: [500], searchLags: true });
  await submit('charge', 'pay-7', card('p'));
  await reach('parked', 'pay-7');
  await submit('void', 'void-7', { paymentId: 'p' });
  const posts = stripe.posts.length;
  const { url } = await once.serveAdmin({ host: '127.0.0.1', port: 0, keys });

  await page.goto(url);
  await signIn(page, 's3cret');
  await see(page, '1 thing needs a person');
  await find(page, 'void-7');
  await see(page, 'It waits behind 1 request');
  await see(page, /First in line is pay-7 .* which is parked/);
  await find(page, 'pay-7');
  await see(page, 'The call “send” may or may not have happened');
  await button(page, 'Resolve').click();
  const dialog = page.getByRole('dialog');
  await see(dialog, stripe.posts[0].key);
  await dialog.getByLabel('It happened').check();
  await dialog.getByLabel('as JSON').fill('{ status: captured }');
  await dialog.getByLabel('Note').fill('A slip');
  await button(dialog, 'Resolve').click();
  await see(dialog, 'The value is not JSON');
  for (const part of [dialog.getByRole('alert'), button(dialog, 'Resolve')]) {
    const { y, height } = await part.boundingBox();
    expect(y + height).toBeLessThan(page.viewportSize().height);
  }
  const value = { status: 'captured', reference: stripe.intents[0].id, amount: 5000, currency: 'USD' };
  await dialog.getByLabel('as JSON').fill(JSON.stringify(value));
  await confirm(page, 'Seen at the provider');

  await see(page, 'It succeeded');
  await see(page.getByRole('region', { name: 'Result' }), '"captured": 5000');
  await see(page, 'Resolved by on-call');
  await see(page, '1, since it was last restarted');
  expect(stripe.amounts('charge')).toEqual([5000]);
  expect(stripe.posts).toHaveLength(posts);
  const { timeline } = await once.admin.history('pay-7', { scope });
  expect(timeline.filter(({ actor }) => actor)).toMatchObject([
    { event: 'resolved', actor: 'on-call', note: 'Seen at the provider' },
  ]);
});

test('the inbox redrives one and many, cancels, abandons and rules a call out', async ({ world, page }) => {
  let mended = false;
  const ran = [];
  const flaky = defineCommand({
    name: 'flaky',
    input: z.null(),
    retry: { attempts: 1 },
    handle: ({ requestId }) => (mended ? ran.push(requestId) : Promise.reject(new Error('The ledger is down.'))),
  });
  const { once, url } = await openAdmin(world, { app: { commands: [...commands, flaky] } });
  await park(once, 'flaky', null, 'one', 'many-1', 'many-2', 'unwanted');
  await park(once, 'charge', null, 'doubtful');
  mended = true;
  const reach = (id, status) => untilEqual(async () => (await once.lookup(id)).status, status);

  await page.goto(`${url}/#/inbox`);
  await see(page, '4 requests with an error like');
  await find(page, 'unwanted');
  await button(page, 'Cancel request').click();
  await see(page.getByRole('dialog'), 'will never run');
  await confirm(page, 'Sent by mistake');
  await find(page, 'one');
  await page.getByRole('heading', { name: 'one' }).waitFor();
  await button(page, 'Redrive').click();
  await confirm(page, 'Mended');
  await page.goto(`${url}/#/inbox`);
  await button(page, 'Redrive these 2').click();
  await page.getByLabel('Note').fill('Mended for all');
  await button(page, 'Redrive 2').click();
  await see(page.getByRole('dialog'), 'Redrove 2 of 2.');
  await button(page, 'Close').click();
  await untilEqual(() => ran.toSorted(), ['many-1', 'many-2', 'one']);
  await reach('unwanted', 'cancelled');

  await button(row(page, 'doubtful'), 'Resolve').click();
  await page.getByLabel('keep it parked').check();
  await confirm(page, 'The provider has no trace of it');
  await button(row(page, 'doubtful'), 'Abandon').click();
  await confirm(page, 'The customer paid in cash');
  await reach('doubtful', 'rejected');
  await see(page, 'Nothing needs a person');
  expect(
    await world.sql('select event, actor, note from onceward.history where actor is not null order by id'),
  ).toEqual(
    [
      ['cancelled', 'Sent by mistake'],
      ['redriven', 'Mended'],
      ['redriven', 'Mended for all'],
      ['redriven', 'Mended for all'],
      ['resolved', 'The provider has no trace of it'],
      ['abandoned', 'The customer paid in cash'],
    ].map(([event, note]) => ({ event, actor: 'local', note })),
  );
});

test('an open dialog does not decide for a newer state; kept requests stand apart; a value is corrected', async ({
  world,
  page,
}) => {
  const { once, url, settle } = await openAdmin(world);
  const absent = { step: 'pay', outcome: { kind: 'absent' }, actor: 'night' } as const;
  const dialog = page.getByRole('dialog');
  await park(once, 'charge', null, 'pay');
  await park(once, 'broken', 'No.', 'one', 'two', 'three');

  await page.goto(`${url}/#/inbox`);
  await button(row(page, 'pay'), 'Resolve').click();
  await dialog.getByLabel('send it again').check();
  await once.admin.resolve('pay', absent);
  await settle('charge', null, 'pay');
  await page.evaluate(() => document.dispatchEvent(new Event('visibilitychange')));
  await see(dialog, '2 times');
  await dialog.getByLabel('Note').fill('Not at the provider');
  await button(dialog, 'Resolve').click();
  await see(dialog, 'resolved as absent by night, then parked');
  await button(dialog, 'Close').click();

  await once.admin.resolve('pay', { ...absent, resume: false, note: 'Do not send' });
  await page.reload();
  await see(page.getByRole('region', { name: 'Kept parked · 1' }), /Kept parked by night.*Do not send/);
  await see(page, 'Stopped trying: broken · 3');
  await button(page, 'Redrive these 3').click();
  await see(dialog, '3 parked requests match');
  await once.admin.redrive('two', { actor: 'night' });
  await settle('broken', 'No.', 'two');
  await dialog.getByLabel('Note').fill('Mended');
  await button(dialog, 'Redrive 3').click();
  await see(dialog, /Redrove 2 of 3. Passed over 1 that a worker or another operator had moved on/);
  await button(dialog, 'Close').click();
  expect((await once.admin.history('pay')).steps).toMatchObject([{ state: 'not_sent', sends: 2 }]);

  await once.admin.resolve('pay', { step: 'pay', outcome: { kind: 'done', value: 'usd' }, resume: false });
  await find(page, 'pay');
  await button(page, 'Correct value').click();
  await dialog.getByLabel('as JSON').fill('"USD"');
  await confirm(page, 'A typo');
  await see(page.getByRole('region', { name: 'Result' }), 'USD');
  await see(page, 'pay: corrected, from "usd"');
});

test('a redrive says that it clears no doubt and sends no call again, and none is offered for many in doubt', async ({
  world,
  page,
}) => {
  let sends = 0;
  const pay = defineWorkflow({
    name: 'pay',
    input: z.null(),
    handle: ({ step }) => step.call('pay', { request: 1, send: () => Promise.reject(new Error(`reset ${++sends}`)) }),
  });
  const { once, url } = await openAdmin(world, { app: { commands: [pay] } });
  await park(once, 'pay', null, 'a', 'b');

  await page.goto(`${url}/#/inbox`);
  await see(page, 'In doubt · 2');
  expect(await page.getByRole('button', { name: /these|all|every/ }).count()).toBe(0);
  await button(page, 'Redrive').first().click();
  await see(page.getByRole('dialog'), /clears no doubt/);
  await confirm(page, 'Worth a try');
  await untilEqual(() => world.count(`onceward.history where event = 'parked'`), 3);
  expect(sends).toBe(2);
});

test('the inbox admits and discards from quarantine, and skips a failing event', async ({ world, page }) => {
  const port = await serveOnLoopback(world, (_, response) => response.writeHead(500).end());
  const sinks = [webhookSink({ url: `http://127.0.0.1:${port}`, secret: `whsec_${'abcd'.repeat(8)}` })];
  const { once, url } = await openAdmin(world, { app: { sinks } });
  const envelope = (id, n) => ({ request_id: id, command: 'tick', input: { of: 'a', n, card: '4242-4242' } });
  await world.producer('sample').send([envelope('typo', 'seven'), envelope('junk', null)]);
  await untilEqual(() => world.count('onceward.quarantine'), 2);

  await page.goto(url);
  await find(page, 'junk');
  await see(page, 'never became a request');
  await button(page, 'Discard').click();
  await confirm(page, 'A test message');
  await see(page, 'local discarded it');
  expect(await page.content()).not.toContain('4242');

  await page.goto(`${url}/#/inbox`);
  await button(row(page, 'typo'), 'Admit').click();
  const dialog = page.getByRole('dialog');
  await dialog.getByLabel('Correct it first').check();
  await dialog.getByLabel('Note').fill('Spelt out');
  await button(dialog, 'Admit').click();
  await see(dialog, 'still holds "[hidden]"');
  await dialog.getByLabel('Envelope, as JSON').fill(JSON.stringify(envelope('typo', 7)));
  await confirm(page, 'Spelt out');
  expect((await once.lookup('typo', { waitMs: 20_000 })).result).toMatchObject({ n: 7 });

  await until(async () => (await once.admin.sinks.list())[0].failing.length);
  await page.reload();
  await button(page, 'Skip').click();
  await confirm(page, 'The receiver will never take it');
  await see(page, 'Nothing needs a person');
  expect(await world.count('onceward.outbox')).toBe(0);
});

test('a request is found and put right by keyboard alone', async ({ world, page }) => {
  const { once, url } = await openAdmin(world);
  await park(once, 'broken', 'No.', 'first', 'second');
  const { keyboard } = page;
  const focused = (text) => untilEqual(() => page.evaluate(() => document.activeElement.textContent), text);

  await page.goto(url);
  await see(page, 'Throughput');
  await keyboard.press('?');
  await see(page.getByRole('dialog'), 'Next row');
  await keyboard.press('Escape');
  await page.locator('dialog').waitFor({ state: 'detached' });
  await keyboard.type('gr');
  await see(page, 'first');
  await keyboard.type('jjk');
  await focused('second');
  await keyboard.press('Enter');
  await page.getByRole('heading', { name: 'second' }).waitFor();
  await keyboard.type('/first\n');
  await page.getByRole('heading', { name: 'first' }).waitFor();
  for (const _ of ['Redrive', 'Abandon', 'Cancel request']) await keyboard.press('Tab');
  await focused('Cancel request');
  await keyboard.press('Enter');
  await page.locator('input[name=note]:focus').waitFor();
  await keyboard.type('No mouse, going on\n');
  await see(page, 'It was cancelled');
  await see(page, 'No mouse, going on');
});
