import { integer, pgTable, text } from 'drizzle-orm/pg-core';
import { defineCommand, defineMachine, defineWorkflow } from 'onceward';
import { z } from 'zod';
import { payment } from '../../workers/payments/books/machine.js';
import { commands } from '../http/admin/app.js';
import { openAdmin } from '../http/admin/port.js';
import { test } from '../support/browser.js';
import { expect, until, untilEqual } from '../support/index.js';
import { button, find, keys, park, see, signIn } from './operator.js';

const firstListed = (page) => page.locator('tbody [data-row]').first().textContent();

test('ids and filters are taken as they are pasted, and lists have times, counts and a way back', async ({
  world,
  page,
}) => {
  const { once, url, settle } = await openAdmin(world);
  await settle('tick', { of: 'a', n: -1 }, 'pay-7', 'acme');
  await Promise.all(
    Array.from({ length: 110 }, (_, n) => once.execute('tick', { of: `e${n}`, n }, { requestId: `r${n}` })),
  );
  await world.sql(`update onceward.finished set created_at = finished_at - interval '47 h' where request_id = 'pay-7'`);

  await page.goto(`${url}/#/requests`);
  await see(page, '111 requests');
  const newest = await firstListed(page);
  await page.getByRole('link', { name: 'Older' }).click();
  await until(async () => (await firstListed(page)) !== newest);
  const second = await firstListed(page);
  await page.getByRole('link', { name: 'Older' }).click();
  const oldest = page.getByRole('row').filter({ hasText: 'pay-7' });
  for (const words of ['NEGATIVE', '1 d 23 h', /\d\d:\d\d:\d\d/]) await see(oldest, words);
  await page.getByRole('link', { name: 'Newer' }).click();
  await untilEqual(() => firstListed(page), second);

  const link = page.locator('tbody [data-row]').last();
  await link.scrollIntoViewIfNeeded();
  const scrolled = await page.evaluate(() => scrollY);
  expect(scrolled).toBeGreaterThan(500);
  await link.click();
  await see(page, 'It succeeded');
  await page.goBack();
  await untilEqual(() => page.evaluate(() => scrollY), scrolled);

  await find(page, '\u202a“pay\u200b-7”,\u202c \t');
  await see(page, 'It was rejected: NEGATIVE');
  await page.goto(`${url}/#/requests`);
  await page.getByLabel('Scope', { exact: true }).fill(' acme\u200b ');
  await button(page, 'Filter').click();
  await untilEqual(() => page.locator('tbody [data-row]').allTextContents(), ['pay-7']);
  await page.getByLabel('From').fill('2030-01-02T00:00');
  await page.getByLabel('Until').fill('2030-01-01T00:00');
  await button(page, 'Filter').click();
  await see(page, 'The range ends before it starts');
});

test('resolve shows an example on a new install, and keeps what was typed, also past a revoked key', async ({
  world,
  page,
}) => {
  const { once, url, server } = await openAdmin(world, { keys });
  await park(once, 'charge', null, 'pay');
  await page.goto(`${url}/#/inbox`);
  await signIn(page, 's3cret');
  await button(page, 'Resolve').click();
  await page.getByLabel('It happened').check();
  await see(page, 'ch_123');
  await page.getByLabel('as JSON').fill('"ch_9"');
  await page.getByLabel('keep it parked').check();
  await page.getByLabel('It happened').check();
  await page.getByLabel('Note').fill('Seen at the provider');

  await server.close();
  await once.serveAdmin({ host: '127.0.0.1', port: Number(new URL(url).port), keys: [{ name: 'day', key: 'newer' }] });
  await page.locator('dialog [type=submit]').first().dispatchEvent('click');
  await see(page, /no longer accepted.*What you typed is kept/);
  await signIn(page, 'newer');
  await page.locator('dialog.cover').waitFor({ state: 'detached' });
  await page.getByRole('dialog').locator('[type=submit]').click();
  await untilEqual(async () => (await once.lookup('pay')).result, 'ch_9');
  expect((await once.admin.history('pay')).timeline).toContainEqual(
    expect.objectContaining({ actor: 'day', note: 'Seen at the provider' }),
  );
});

test('on a phone nothing is cut off, and resolve opens at the idempotency key', async ({ world, page }) => {
  const table = pgTable('orders', { id: text().primaryKey(), state: text().notNull(), version: integer().notNull() });
  const transitions = { 支払う: { from: ['お支払いを待っています'], to: '発送の準備をしています' } };
  const order = defineMachine({
    name: 'order',
    table,
    id: table.id,
    state: table.state,
    version: table.version,
    transitions,
  });
  const { once, url } = await openAdmin(world, { app: { machines: [payment, order] } });
  await park(once, 'charge', null, 'pay');
  await page.setViewportSize({ width: 360, height: 640 });
  const cutOff = () =>
    page.evaluate(() =>
      [document.documentElement, ...document.querySelectorAll('table, table *, input')]
        .filter((each) => each.checkVisibility() && !each.closest('thead'))
        .filter(
          (each) =>
            each.getBoundingClientRect().right > innerWidth + 1 || document.documentElement.scrollWidth > innerWidth,
        )
        .map((each) => each.outerHTML.slice(0, 80)),
    );

  for (const [path, words] of [
    ['overview', 'Throughput'],
    ['inbox', 'In doubt · 1'],
    ['request?id=pay&scope=', 'Timeline'],
    ['requests', '1 request'],
    ['machines', 'State machines'],
  ]) {
    await page.goto(`${url}/#/${path}`);
    await see(page.locator('main'), words);
    expect(await cutOff(), path).toEqual([]);
    if (path === 'requests') expect((await page.getByLabel('From').boundingBox()).width).toBeGreaterThan(220);
  }
  const spare = await page.getByRole('img', { name: 'The states of order' }).evaluate((svg) =>
    [...svg.querySelectorAll('rect')].map((box) => {
      const label = box.parentElement.querySelector('text');
      return box.getBBox().width - label.getBBox().width;
    }),
  );
  expect(spare.length).toBeGreaterThan(1);
  expect(Math.min(...spare)).toBeGreaterThan(0);

  await page.goto(`${url}/#/inbox`);
  await button(page, 'Resolve').click();
  const key = page.getByRole('dialog').getByText('Idempotency key').first();
  await key.waitFor();
  await page.locator('dialog :focus').waitFor();
  const { y } = await key.boundingBox();
  expect([y > 0, y < 640]).toEqual([true, true]);
});

test('a family is a tree that is read a page at a time', async ({ world, page }) => {
  const leaf = defineCommand({ name: 'leaf', input: z.int(), handle: () => null });
  const ids = Array.from({ length: 60 }, (_, n) => n);
  const branch = defineWorkflow({
    name: 'branch',
    input: z.null(),
    handle: async ({ step }) => (await step.runAll('all', leaf, ids, { requestId: (n) => `leaf-${n}` })).length,
  });
  const root = defineWorkflow({
    name: 'root',
    input: z.null(),
    handle: ({ step }) => step.run('one', branch, null, { requestId: 'branch-1' }),
  });
  const { url, settle } = await openAdmin(world, { app: { commands: [...commands, leaf, branch, root] } });
  await settle('root', null, 'root-1');

  await page.goto(`${url}/#/request?id=root-1&scope=`);
  const children = page.getByRole('region', { name: 'Children' });
  await button(children, 'The children of branch-1').click();
  const seen = new Set();
  for (const range of ['1 to 25', '26 to 50', '51 to 60']) {
    await see(children, range);
    for (const id of await children.getByRole('link', { name: /^leaf-/ }).allTextContents()) seen.add(id);
    if (range !== '51 to 60') await button(children, 'Next').click();
  }
  expect(seen.size).toBe(60);
  await children
    .getByRole('link', { name: /^leaf-/ })
    .first()
    .click();
  await button(page.getByRole('region', { name: 'Parent' }), 'The parents of branch-1').click();
  await see(page.getByRole('region', { name: 'Parent' }), 'root-1');
});
