import { defineApp, defineCommand, defineSchedule } from 'onceward';
import { z } from 'zod';
import { operate } from '../http/admin/port.js';
import { test } from '../support/browser.js';
import { expect, untilEqual } from '../support/index.js';
import { button, confirm, see } from './operator.js';

test('an operator sees schedules and fires them, in the dashboard and with the CLI', async ({ world, page }) => {
  const command = defineCommand({ name: 'renew', input: z.null(), handle: () => null });
  const yearly = { cron: '0 0 1 1 *', command, input: null };
  const schedules = [defineSchedule({ name: 'renewals', timeZone: 'Europe/Berlin', ...yearly })];
  const once = await world.connect(defineApp({ name: 'shop', commands: [command], schedules }), { redis: null });
  await once.work();
  await once.schedules.put({ name: 'report', scope: 'acme', ...yearly });
  const { url } = await once.serveAdmin({ host: '127.0.0.1', port: 0, keys: [] });
  const run = (...args) => operate(world, ['schedules', ...args, '--url', url]);

  await page.goto(`${url}/#/schedules`);
  const row = page.getByRole('row').filter({ hasText: 'renewals' });
  await see(row, 'none yet');
  await button(row, 'Fire now').click();
  await confirm(page, 'A trial');
  expect(await run('fire', 'report', '--scope', 'acme', '-m', 'asked for')).toMatchObject({ exit: 0 });
  await untilEqual(() => world.count('onceward.finished'), 2);
  expect((await run()).output).toMatch(/^report +acme +renew +0 0 1 1 \* +UTC +\S+Z succeeded +\d+-01-01T00:00:00Z$/m);

  await page.reload();
  await see(row, /succeeded/i);
  await row.getByRole('link').last().click();
  await see(page, 'Fired by hand');
});
