import { test } from './browser.js';
import { expect } from './index.js';

test('a page runs scripts and takes clicks', async ({ page }) => {
  await page.setContent('<button onclick="this.textContent = 6 * 7">Ask</button>');
  await page.getByRole('button').click();
  expect(await page.getByRole('button').textContent()).toBe('42');
});
