import { openLedger } from '../operate/ledger-down.js';
import { test } from '../support/browser.js';
import { expect } from '../support/index.js';
import { button, see } from './operator.js';

test('a bulk redrive shows its scopes, can be stopped, and gives a true account after a lost reply', async ({
  world,
  page,
}) => {
  const { url, parkMany, parked } = await openLedger(world);
  await parkMany(1200);
  const dialog = page.getByRole('dialog');
  let steps = 0;
  await page.route('**/api/bulk.step', async (route) => {
    const response = await route.fetch();
    if (++steps === 1) await button(dialog, 'Stop').click();
    await (steps === 2 ? route.abort() : route.fulfill({ response }));
  });

  await page.goto(`${url}/#/inbox`);
  await see(page, 'Stopped trying: post · 1,200');
  await button(page, 'Redrive these 1,200').click();
  await see(dialog, /acme \(600\)/);
  await see(dialog, /bolt \(600\)/);
  await dialog.getByLabel('Note').fill('The ledger is back');
  await button(dialog, 'Redrive 1,200').click();
  await see(dialog, 'Redrove 500 of 1200. It was stopped before its end.');
  expect(await parked()).toBe(700);
  await button(dialog, 'Go on').click();
  await see(dialog, 'At least 500 are done');
  expect(await parked()).toBe(200);
  await button(dialog, 'Go on').click();
  await see(dialog, 'Redrove 1200 of 1200.');
  expect(await world.count(`onceward.history where event = 'redriven'`)).toBe(1200);
});
