import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, ROOT, test, V8_FLAGS } from '../support/index.js';

const SUITE = `
  const { defineApp } = require('onceward');
  const { startKit } = require('onceward/testing');

  test('a guard runs once', async () => {
    const kit = await startKit();
    const { once } = await kit.open(defineApp({ name: 'shop' }));
    let runs = 0;
    const guarded = () => once.guard({ requestId: 'r', input: { n: 1 } }, () => ({ runs: ++runs }));
    expect([await guarded(), await guarded()]).toEqual([{ runs: 1 }, { runs: 1 }]);
    await kit.close();
  }, 60000);`;

test('under Jest, the kit names the flag that it needs, and works with it', { timeout: 120_000 }, async ({ world }) => {
  mkdirSync(join(world.folder, 'node_modules'));
  symlinkSync(ROOT, join(world.folder, 'node_modules/onceward'));
  // Jest leaves an installed package as it is, but would run Babel on one that a link leads to.
  writeFileSync(
    join(world.folder, 'package.json'),
    JSON.stringify({ jest: { transform: {}, cacheDirectory: 'cache' } }),
  );
  writeFileSync(join(world.folder, 'kit.test.js'), SUITE);
  const jest = (env) => world.run(process.execPath, [join(ROOT, 'node_modules/jest/bin/jest.js')], env);

  const plain = jest();
  expect(await plain.exited()).toBe(1);
  expect(plain.output).toMatch(/SetupError: .*NODE_OPTIONS=--experimental-vm-modules/);
  const flagged = jest({ NODE_OPTIONS: `${V8_FLAGS.NODE_OPTIONS} --experimental-vm-modules` });
  expect(await flagged.exited({ timeoutMs: 90_000 }), flagged.output).toBe(0);
});
