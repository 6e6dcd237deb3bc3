import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect, defineApp } from 'onceward';
import { snippetsOf } from '../manual/pages.js';
import { expect, ROOT, test } from '../support/index.js';

const app = defineApp({ name: 'kept' });
const guard = (once, value) => once.guard({ requestId: 'r-1' }, () => value);

test('the data folder is of Postgres 19, and the manual moves it to a new one', async ({ world }) => {
  const dataDir = join(world.folder, '.onceward');
  const embedded = await connect(app, { database: { dataDir }, redis: null });
  await embedded.migrate();
  await guard(embedded, 'first');
  await embedded.close();
  // If this fails, PGlite has moved on. docs/compatibility.md says what such a release owes its users.
  expect(readFileSync(join(dataDir, 'postgres/PG_VERSION'), 'utf8')).toBe('19\n');

  symlinkSync(join(ROOT, 'node_modules'), join(world.folder, 'node_modules'));
  const [save, load] = snippetsOf('docs/compatibility.md', 'js');
  const run = async (script) => {
    writeFileSync(join(world.folder, 'script.mjs'), script);
    expect(await world.run(process.execPath, ['script.mjs']).exited({ timeoutMs: 60_000 })).toBe(0);
  };
  await run(save);
  rmSync(dataDir, { recursive: true });
  await run(load);
  const moved = await connect(app, { database: { dataDir }, redis: null });
  world.onClose(() => moved.close());
  expect(await guard(moved, 'second')).toBe('first');
});

test('a folder of another version is refused, and left as it is', async ({ world }) => {
  mkdirSync(join(world.folder, 'postgres'));
  writeFileSync(join(world.folder, 'postgres/PG_VERSION'), '18\n');
  await expect(connect(app, { database: { dataDir: world.folder }, redis: null })).rejects.toThrow(
    /written by Postgres 18, and this release embeds 19/,
  );
  expect(readFileSync(join(world.folder, 'postgres/PG_VERSION'), 'utf8')).toBe('18\n');
});
