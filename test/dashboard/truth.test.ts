import { webhookSink } from 'onceward';
import { sampleApp } from '../http/admin/app.js';
import { openAdmin } from '../http/admin/port.js';
import { test } from '../support/browser.js';
import { expect, until, untilEqual } from '../support/index.js';
import { button, confirm, find, row, see, serveOnLoopback } from './operator.js';

const envelope = (id, n, more = {}) => ({ request_id: id, command: 'tick', input: { of: 'a', n, ...more } });
const listed = (page, ...ids) => untilEqual(() => page.locator('tbody [data-row]').allTextContents(), ids);

test('with no worker, neither the backlog nor unread messages read as zero', async ({ world, page }) => {
  const { once, url } = await openAdmin(world, { work: false });
  const tile = page.locator('.tiles li').filter({ hasText: 'Backlog' });
  const producer = world.producer('sample');
  for (const n of [1, 2, 3]) await producer.send([envelope(`raw-${n}`, n)]);
  await page.goto(url);
  await see(tile, '0 +');
  await see(tile, '3 unread in the queue');

  await Promise.all(Array.from({ length: 320 }, (_, n) => once.submit('broken', 'No.', { requestId: `r${n}` })));
  const { series } = await once.admin.overview();
  expect(new Set(series.slice(0, -1).map(({ backlog }) => backlog))).toEqual(new Set([null]));
  await page.reload();
  await see(tile, '320 +');
  await see(page.getByRole('region', { name: 'Backlog', exact: true }), /320/);
});

test("the empty scope is a scope, and an entity's list says what it omits", async ({ world, page }) => {
  const { url, settle } = await openAdmin(world);
  await settle('tick', { of: 'a', n: 1 }, 'ours');
  await settle('tick', { of: 'a', n: 1 }, 'theirs', 'acme');

  await page.goto(`${url}/#/request?id=theirs&scope=`);
  await see(page, 'The scope of this link has no such request');
  expect(await page.getByText('It succeeded').count()).toBe(0);
  await find(page, 'ours');
  await page.getByRole('link', { name: 'a', exact: true }).click();
  await listed(page, 'ours');
  await see(page, 'This is not all that has changed the entity');
  await button(page, 'Filter').click();
  await page.reload();
  await listed(page, 'ours');
});

test('admitting leaves a trace, says when nothing will run, and takes a long message whole', async ({
  world,
  page,
}) => {
  const { once, url, settle } = await openAdmin(world);
  await settle('tick', { of: 'a', n: 1 }, 'known');
  const long = envelope('long', 'nine', { of: 'x'.repeat(20_000) });
  await world.producer('sample').send([envelope('typo', 'seven'), envelope('again', 'one')]);
  await world.producer('sample').send([long]);
  await untilEqual(() => world.count('onceward.quarantine'), 3);
  const admit = async (id, corrected) => {
    await button(row(page, id), 'Admit').click();
    await page.getByLabel('Correct it first').check();
    await page.getByLabel('Envelope, as JSON').fill(JSON.stringify(corrected));
    await confirm(page, 'Spelt out');
  };

  await page.goto(`${url}/#/quarantine`);
  await row(page, 'long').locator('summary').click();
  await see(page, 'Only its start is shown. All of it was kept.');
  await button(row(page, 'long'), 'Admit').click();
  expect(await page.getByLabel('Correct it first').isChecked()).toBe(false);
  await button(page, 'Close').click();
  await admit('again', envelope('known', 1));
  await see(page, 'Its request was known already, so nothing new will run');
  await admit('typo', envelope('typo', 7));
  await see(page, 'Admitted as typo');
  await page.goto(`${url}/#/request?id=typo&scope=`);
  await see(page.getByRole('listitem').filter({ hasText: /Admitted.* by local/ }), 'Spelt out');
  expect((await once.admin.history('known')).timeline.filter(({ actor }) => actor)).toEqual([]);
});

test('a later cancel is told of the first: a dialog refuses it, and otherwise its note is kept', async ({
  world,
  page,
}) => {
  const { once, url } = await openAdmin(world, { work: false });
  await once.submit('broken', 'No.', { requestId: 'r' });
  await page.goto(`${url}/#/request?id=r&scope=`);
  await button(page, 'Cancel request').click();
  await page.getByLabel('Note').fill('Second');
  await page.route('**/api/cancel', async (route) => {
    await once.admin.cancel('r', { actor: 'night', note: 'First' });
    await route.continue();
  });
  await page.getByRole('dialog').locator('[type=submit]').click();
  await see(page.getByRole('dialog').getByRole('alert'), /cancelled by night/);
  expect(await once.admin.cancel('r', { actor: 'day', note: 'Third' })).toMatchObject({ earlier: { actor: 'night' } });
  const notes = (await once.admin.history('r')).timeline.flatMap(({ note }) => note ?? []);
  expect(notes).toEqual(['First', 'Third']);
});

test("a renamed sink's events stay in the inbox, and are not said to be retried", async ({ world, page }) => {
  const port = await serveOnLoopback(world, (_, response) => response.writeHead(500).end());
  const sink = (name) =>
    webhookSink({ name, url: `http://127.0.0.1:${port}`, secret: `whsec_${'abcd'.repeat(8)}`, types: ['ticked'] });
  const old = await world.connect(sampleApp({ sinks: [sink('old')] }));
  await old.work();
  await Promise.all(
    Array.from({ length: 25 }, (_, n) => old.execute('tick', { of: `e${n % 23}`, n }, { requestId: `r${n}` })),
  );
  await until(async () => (await old.admin.sinks.list())[0].failing.length > 0);
  await old.close();
  const { url } = await openAdmin(world, { app: { sinks: [sink('new')] } });

  await page.goto(`${url}/#/inbox`);
  await see(page, 'No worker has the sink old');
  await see(page, /25 events wait. Nothing sends them/);
  await see(page, /These are the first 20 of 2[35]/);
  await button(page, 'Skip').first().click();
  await confirm(page, 'Nobody listens');
  await see(page, /24 events wait. Nothing sends them/);
});

test('a skip says that the event may still arrive while a try of it is under way', async ({ world }) => {
  let tries = 0;
  const port = await serveOnLoopback(world, (_, response) => ++tries === 1 && response.writeHead(500).end());
  const sinks = [
    webhookSink({ url: `http://127.0.0.1:${port}`, secret: `whsec_${'abcd'.repeat(8)}`, types: ['ticked'] }),
  ];
  const { once, settle } = await openAdmin(world, { app: { sinks } });
  await settle('tick', { of: 'a', n: 1 }, 'r');
  await until(() => tries === 2);
  const [{ name, failing }] = await once.admin.sinks.list();
  expect(await once.admin.sinks.skip(name, failing[0].eventId, { report: true })).toEqual({ mayArrive: true });
});

test('with Postgres down, operators are not told to send a request again', async ({ world, page }) => {
  const proxy = await world.proxy(world.databaseUrl);
  const once = await world.connect(sampleApp(), { database: proxy.url });
  const { url } = await once.serveAdmin({ host: '127.0.0.1', port: 0, keys: [] });
  await proxy.close();
  await page.goto(`${url}/#/requests`);
  await see(page, 'Postgres is not available. Once it is back, look before you repeat an action.');
  expect(await page.content()).not.toContain('same id');
});
