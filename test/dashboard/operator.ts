import { once as event } from 'node:events';
import { createServer } from 'node:http';
import type { Page } from 'playwright-core';
import { untilEqual } from '../support/index.js';

export const button = (within, name: string) => within.getByRole('button', { name, exact: true });
export const see = (within, text: string | RegExp) => within.getByText(text).first().waitFor();
export const row = (page: Page, text: string) => page.getByRole('listitem').filter({ hasText: text });

export async function find(page: Page, id: string) {
  await page.getByRole('searchbox').fill(id);
  await page.keyboard.press('Enter');
}

export async function signIn(page: Page, key: string) {
  await page.getByLabel('Admin key').fill(key);
  await page.keyboard.press('Enter');
}

/** Signs the open dialog with a note, and waits until it has closed. */
export async function confirm(page: Page, note: string) {
  const dialog = page.getByRole('dialog');
  await dialog.getByLabel('Note').fill(note);
  await dialog.locator('[type=submit]').click();
  await dialog.waitFor({ state: 'detached' });
}

export const keys = [{ name: 'on-call', key: 's3cret' }];

export async function serveOnLoopback(world, answer) {
  const server = createServer(answer).listen(0, '127.0.0.1');
  await event(server, 'listening');
  world.onClose(() => server.close().closeAllConnections());
  return server.address().port;
}

/** Submits requests one by one, and waits until each has parked. */
export async function park(once, command, input, ...ids) {
  for (const requestId of ids) {
    await once.submit(command, input, { requestId });
    await untilEqual(async () => (await once.lookup(requestId)).status, 'parked');
  }
}
