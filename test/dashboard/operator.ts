import type { Page } from 'playwright-core';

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
