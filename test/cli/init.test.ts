import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '../support/index.js';

test("init keeps the folder's own configuration, and names what to install", async ({ world }) => {
  for (const name of ['tsconfig.json', '.gitignore']) writeFileSync(join(world.folder, name), 'mine');
  const init = world.cli(['init']);
  expect(await init.exited()).toBe(0);
  expect(init.lines[0]).toBe('Wrote app.ts, app.test.ts, schema.ts, drizzle.config.ts, migrations. Next:');
  expect(init.output).toContain('npm install ONCEWARD_TARBALL_OR_GIT_URL drizzle-orm zod');
  for (const name of ['tsconfig.json', '.gitignore'])
    expect(readFileSync(join(world.folder, name), 'utf8')).toBe('mine');
});

test('init writes nothing beside a file that it would replace, and offers another folder', async ({ world }) => {
  writeFileSync(join(world.folder, 'schema.ts'), 'mine');
  const refused = world.cli(['init']);
  expect(await refused.exited()).toBe(1);
  expect(refused.lines).toEqual([expect.stringMatching(/has schema.ts already, so nothing was written/)]);
  expect(readdirSync(world.folder)).toEqual(['schema.ts']);

  const elsewhere = world.cli(['init', 'my shop/api']);
  expect(await elsewhere.exited()).toBe(0);
  expect(elsewhere.lines).toContain("  cd 'my shop/api'");
  expect(readdirSync(join(world.folder, 'my shop/api'))).toContain('.gitignore');

  const blocked = world.cli(['init', 'schema.ts']);
  expect([await blocked.exited(), blocked.lines]).toEqual([1, [expect.stringMatching(/Cannot write to .*EEXIST/)]]);
});
