import { cpSync } from 'node:fs';
import { basename, join } from 'node:path';
import { button, confirm, find, see } from '../dashboard/operator.js';
import { textOf } from '../manual/pages.js';
import { test } from '../support/browser.js';
import { expect, ROOT, V8_FLAGS } from '../support/index.js';
import { env, QUICK_NPM, sh } from './rig/project.js';
import { actionsOf, Reader } from './rig/reader.js';
import { packedTarball } from './rig/tarball.js';

async function cancelInDashboard(page, url) {
  await page.goto(url);
  await see(page, 'Duplicates absorbed');
  await find(page, 'order-5');
  await see(page, 'It waits for the signal “paid”');
  await button(page, 'Cancel wait').click();
  await confirm(page, 'The customer left');
  for (const text of ['The customer left', 'release'])
    await see(page.getByRole('listitem').filter({ hasText: text }), text);
}

test('the tutorial works as it is written', { timeout: 900_000 }, async ({ world, page }) => {
  const tarball = await packedTarball();
  cpSync(tarball, join(world.folder, basename(tarball)));
  // Only the ports differ from a reader's, and the time that things take.
  const reader = new Reader(world, { ...env, ...QUICK_NPM, ...V8_FLAGS, ONCEWARD_LEASE_MS: '2000' });
  const actions = actionsOf(textOf('docs/tutorial.md'));
  const afterCancel = actions.find(({ prose }) => prose.includes('**Cancel wait**'));
  expect(afterCancel.shown).toContain('"left":0');

  for (const action of actions) {
    if (action === afterCancel) await cancelInDashboard(page, reader.localized(/<(http:.*)>/.exec(action.prose)[1]));
    await reader[action.kind](action);
  }
  await reader.pressCtrlC();

  const tsc = `"${process.execPath}" "${ROOT}/node_modules/typescript/bin/tsc"`;
  await sh(world.folder, `${tsc} --noEmit --strict --skipLibCheck --module nodenext --types node app.ts`);
});
