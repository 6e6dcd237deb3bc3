import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, ROOT, test } from '../support/index.js';

const SCRIPT = `.then(async ({ connect, defineApp, defineCommand }) => {
  const input = { '~standard': { version: 1, vendor: 'test', validate: (value) => ({ value }) } };
  const app = defineApp({ name: 'shop', commands: [defineCommand({ name: 'noop', input, handle() {} })] });
  const once = await connect(app, { redis: null });
  console.log((await once.serveAdmin({ host: '127.0.0.1', port: 0, keys: [] })).url);
});`;

test.for([
  ['main.mjs', `import('onceward')`],
  ['main.cjs', `Promise.resolve(require('onceward'))`],
])('an installed copy serves its own dashboard to %s', async ([file, load], { world }) => {
  const installed = join(world.folder, 'node_modules/onceward');
  for (const entry of ['package.json', 'dist']) cpSync(join(ROOT, entry), join(installed, entry), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(installed, 'node_modules'));
  writeFileSync(join(world.folder, file), load + SCRIPT);
  const child = world.run(process.execPath, [file]);
  await child.waitForLine(/^http:/);
  const url = child.lines.find((line) => line.startsWith('http:'));

  const page = await fetch(url);
  expect(page.headers.get('content-security-policy')).toMatch(/^default-src 'none'.*frame-ancestors 'none'/);
  const assets = [...(await page.text()).matchAll(/(?:href|src)="(.*?)"/g)].map(([, name]) => name);
  expect(assets).toHaveLength(3);
  for (const name of assets) {
    const served = await (await fetch(`${url}/${name}`)).text();
    expect(served === readFileSync(join(installed, 'dist/dashboard', name), 'utf8'), name).toBe(true);
  }
});
