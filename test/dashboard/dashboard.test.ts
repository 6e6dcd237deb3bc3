import { once as event } from 'node:events';
import { createServer } from 'node:http';
import { defineCommand, webhookSink } from 'onceward';
import { z } from 'zod';
import { payment } from '../../workers/payments/books/machine.js';
import { commands } from '../admin/desk.js';
import { openDesk } from '../admin/port.js';
import { card, openShop, scope } from '../payments/shop.js';
import { test } from '../support/browser.js';
import { expect, until, untilEqual } from '../support/index.js';
import { button, confirm, find, row, see, signIn } from './operator.js';

const keys = [{ name: 'on-call', key: 's3cret' }];

async function serveOnLoopback(world, answer) {
  const server = createServer(answer).listen(0, '127.0.0.1');
  await event(server, 'listening');
  world.onClose(() => server.close().closeAllConnections());
  return server.address().port;
}

/** Submits requests one by one, and waits until each has parked. */
async function park(once, command, input, ...ids) {
  for (const requestId of ids) {
    await once.submit(command, input, { requestId });
    await untilEqual(async () => (await once.lookup(requestId)).status, 'parked');
  }
}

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
  const value = { status: 'captured', reference: stripe.intents[0].id, amount: 5000, currency: 'USD' };
  await dialog.getByLabel('as JSON').fill(JSON.stringify(value));
  await confirm(page, 'Seen at the provider');

  await see(page, 'It succeeded');
  await see(page.getByRole('region', { name: 'Result' }), '"captured": 5000');
  await see(page, 'Resolved by on-call');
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
  const { once, url } = await openDesk(world, { app: { commands: [...commands, flaky] } });
  await park(once, 'flaky', null, 'one', 'many-1', 'many-2', 'unwanted');
  await park(once, 'charge', null, 'doubtful');
  mended = true;
  const reach = (id, status) => untilEqual(async () => (await once.lookup(id)).status, status);
  const gone = (id) => page.getByRole('link', { name: id, exact: true }).waitFor({ state: 'detached' });

  await page.goto(`${url}/#/inbox`);
  await button(row(page, 'unwanted'), 'Cancel request').click();
  await see(page.getByRole('dialog'), 'will never run');
  await confirm(page, 'Sent by mistake');
  await gone('unwanted');
  await button(row(page, 'one'), 'Redrive').click();
  await confirm(page, 'Mended');
  await gone('one');
  await button(page, 'Select all').click();
  await button(page, 'Redrive 2 selected').click();
  await confirm(page, 'Mended for all');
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

test('the inbox admits and discards from quarantine, and skips a failing event', async ({ world, page }) => {
  const port = await serveOnLoopback(world, (_, response) => response.writeHead(500).end());
  const sinks = [webhookSink({ url: `http://127.0.0.1:${port}`, secret: `whsec_${'abcd'.repeat(8)}` })];
  const { once, url } = await openDesk(world, { app: { sinks } });
  const envelope = (id, n) => ({ request_id: id, command: 'tick', input: { of: 'a', n, card: '4242-4242' } });
  await world.producer('desk').send([envelope('typo', 'seven'), envelope('junk', null)]);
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

test('requests are found by id in any scope, by filter, and after they expire', async ({ world, page }) => {
  const { url, settle } = await openDesk(world);
  await settle('tick', { of: 'a', n: 1 }, 'shared', 'acme');
  await settle('tick', { of: 'b', n: -1 }, 'shared', 'bolt');
  await settle('tick', { of: 'b', n: 2, card: '4242-4242' }, 'a/b?c&d #é', 'acme');
  await settle('tick', { of: 'c', n: 3 }, 'old');
  await world.sql(`update onceward.finished set finished_at = now() - interval '8 days' where request_id = 'old'`);
  const listed = (...ids) => untilEqual(() => page.locator('tbody [data-row]').allTextContents(), ids);

  await page.goto(url);
  await find(page, 'shared');
  await listed('shared', 'shared');
  await find(page, ' "a/b?c&d #é"\t');
  await see(page, 'It succeeded');
  await page.reload();
  await see(page.getByRole('region', { name: 'Input' }), '"card": "[hidden]"');
  await see(page, 'Event ticked');
  expect(await page.content()).not.toContain('4242');
  await find(page, 'old');
  await see(page, 'its result has expired');
  await find(page, 'never sent');
  await see(page, 'No scope knows this id');

  const cases = [
    [{ Entity: 'b' }, ['a/b?c&d #é', 'shared']],
    [{ Entity: 'b', Scope: 'acme' }, ['a/b?c&d #é']],
    [{ Command: 'tick', From: '2020-01-01T00:00' }, ['a/b?c&d #é', 'shared', 'shared']],
    [{ Command: 'broken' }],
    [{ Until: '2020-01-01T00:00' }],
  ];
  await page.getByRole('link', { name: 'Requests' }).click();
  for (const [fields, ids] of cases) {
    for (const [label, text] of Object.entries(fields)) await page.getByLabel(label, { exact: true }).fill(text);
    await button(page, 'Filter').click();
    await see(page, 'Clear filters');
    await (ids ? listed(...ids) : see(page, 'No request matches'));
    await page.getByText('Clear filters').click();
    await page.getByText('Clear filters').waitFor({ state: 'detached' });
  }
  await page.getByLabel('Status').selectOption('rejected');
  await button(page, 'Filter').click();
  await listed('shared');
});

test("users' text stays text, and the page loads nothing from elsewhere", async ({ world, page }) => {
  const markup = '<img id="made" src="icon.svg">';
  const { once, url, settle } = await openDesk(world);
  await settle('tick', { of: markup, n: -1 }, markup, markup);
  await park(once, 'broken', markup, 'r');
  await world.producer('desk').send({ request_id: `q${markup}`, command: markup, input: markup });
  await untilEqual(() => world.count('onceward.quarantine'), 1);
  await once.admin.redrive('r', { actor: markup, note: markup });
  const origins = new Set();
  const complaints = [];
  page.on('request', (request) => origins.add(new URL(request.url()).origin));
  page.on('console', (message) => complaints.push(message.text()));

  const id = encodeURIComponent(markup);
  for (const path of ['requests', `find?id=${id}`, 'request?id=r', 'inbox', 'quarantine']) {
    await page.goto('about:blank');
    await page.goto(`${url}/#/${path}`);
    await see(page, markup);
    expect(await page.locator('#made').count()).toBe(0);
  }
  expect([[...origins], complaints]).toEqual([[url], []]);
  await expect(page.evaluate((text) => document.body.insertAdjacentHTML('beforeend', text), markup)).rejects.toThrow(
    'TrustedHTML',
  );
});

test('with keys it shows nothing until one is given, and forgets it on signing out', async ({ world, page }) => {
  const { url, settle } = await openDesk(world, { keys });
  await settle('tick', { of: 'a', n: 1 }, 'r');
  await page.goto(`${url}/#/request?id=r`);
  await signIn(page, 'wrong');
  await see(page, 'That is not one of the admin keys.');
  await signIn(page, 's3cret');
  await see(page, 'It succeeded');
  await page.reload();
  await see(page.getByRole('banner'), 'on-call');
  await button(page, 'Sign out').click();
  await page.reload();
  await see(page, 'Sign in to Onceward');
  expect(await page.evaluate(() => JSON.stringify([sessionStorage, localStorage, document.cookie]))).toBe('[{},{},""]');
});

test('a page of another origin can neither drive it, read it nor frame it', async ({ world, page }) => {
  const { once, url, post } = await openDesk(world);
  await park(once, 'broken', 'No.', 'r');
  const port = await serveOnLoopback(world, (_, response) =>
    response.writeHead(200, { 'content-type': 'text/html' }).end(`<iframe src="${url}"></iframe>`),
  );
  const cancel = { requestId: 'r', note: 'From elsewhere' };

  await page.goto(`http://127.0.0.1:${port}`);
  expect(page.frames()[1].url()).toMatch(/^chrome-error:/);
  const read = await page.evaluate(
    async ({ url, body }) => {
      const json = { method: 'POST', headers: { 'content-type': 'application/json' }, body };
      const tries = await Promise.allSettled([
        fetch(`${url}/api/cancel`, json),
        fetch(`${url}/api/cancel`, { ...json, mode: 'no-cors' }),
        fetch(`${url}/api/list`, { ...json, body: '{}' }),
        fetch(`${url}/metrics`),
      ]);
      return tries.map(({ status }) => status);
    },
    { url, body: JSON.stringify(cancel) },
  );
  expect(read).toEqual(Array(4).fill('rejected'));
  await page.setContent(`<form method="post" enctype="text/plain" action="${url}/api/cancel">
    <input name='{"requestId":"r","note":"' value='"}'><button>Send</button></form>`);
  const [answer] = await Promise.all([page.waitForResponse(`${url}/api/cancel`), button(page, 'Send').click()]);
  expect(answer.status()).toBe(403);

  expect((await once.lookup('r')).status).toBe('parked');
  expect((await post('cancel', cancel)).body.status).toBe('cancelled');
});

test('a request is found and put right by keyboard alone', async ({ world, page }) => {
  const { once, url } = await openDesk(world);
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

test('it explains empty pages and an outage, recovers, and draws machines in either theme', async ({ world, page }) => {
  const { once, url, server } = await openDesk(world, { work: false, app: { machines: [payment] } });
  for (const [path, words] of [
    ['', 'No worker is running'],
    ['requests', 'No requests yet'],
    ['quarantine', 'No waiting messages'],
    ['nowhere', 'There is no such page'],
    ['requests?status=lost', 'must be one of'],
    ['machines', 'State machines'],
  ]) {
    await page.goto(`${url}/#/${path}`);
    await see(page, words);
  }
  const drawn = await page.getByRole('img', { name: 'The states of payment' }).locator('text').allTextContents();
  const named = Object.entries(payment.transitions).flatMap(([name, { from, to }]) => [name, to, ...from]);
  expect(new Set(drawn.map((text) => text.replace('↻ ', '')))).toEqual(new Set(named));

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await background()).not.toBe(light);
  await button(page, 'Switch theme').click();
  expect(await background()).toBe(light);

  await once.submit('tick', { of: 'a', n: 1 }, { requestId: 'r' });
  await find(page, 'r');
  await see(page, 'It waits for a worker');
  await server.close();
  await see(page, 'What you see is out of date');
  await once.serveAdmin({ host: '127.0.0.1', port: Number(new URL(url).port), keys: [] });
  await once.work();
  await see(page, 'It succeeded');
  expect(await page.getByRole('alert').count()).toBe(0);
});

test('the overview counts what an earlier process did, in its tiles and its charts', async ({ world, page }) => {
  const { once, settle } = await openDesk(world);
  for (const id of ['a', 'b', 'c', 'a', 'a']) await settle('tick', { of: id, n: 1 }, id);
  await park(once, 'charge', null, 'doubtful');
  await once.close();

  await page.goto((await openDesk(world)).url);
  await see(row(page, 'Throughput'), '3 in 1 h');
  await see(row(page, 'Duplicates absorbed'), /^2$/);
  await see(row(page, 'Parked'), '1 in doubt');
  await see(row(page, 'Live workers'), /^1$/);
  const chart = page.getByRole('region', { name: 'Finished requests' });
  await see(chart, '3 succeeded');
  await chart.locator('i').first().waitFor();
});
