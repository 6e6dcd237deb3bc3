// What needs an app that `tsc` has built: its types, Jest, the `onceward` command and signals.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { expect, ROOT, test, until } from '../../support/index.js';
import { type Folder, temporaryFolder } from '../../support/leftovers.js';
import { TABLES } from './shop.js';
import { poster } from './start.js';

let project: Folder;
const path = (...parts) => join(project.path, ...parts);

beforeAll(() => {
  project = temporaryFolder('nest');
  symlinkSync(join(ROOT, 'node_modules'), path('node_modules'));
  for (const type of ['module', 'commonjs']) {
    mkdirSync(path(type, 'node_modules'), { recursive: true });
    symlinkSync(ROOT, path(type, 'node_modules/onceward'));
    for (const file of ['shop.ts', 'main.ts', 'tsconfig.json'])
      cpSync(new URL(file, import.meta.url), path(type, file));
    writeFileSync(
      path(type, 'package.json'),
      JSON.stringify({ type, jest: { transform: {}, cacheDirectory: 'cache' } }),
    );
    // One check of the types is enough.
    const tsc = [join(ROOT, 'node_modules/typescript/bin/tsc'), ...(type === 'module' ? ['--noCheck'] : [])];
    execFileSync(process.execPath, tsc, { cwd: path(type), stdio: 'inherit', timeout: 80_000 });
  }
});

afterAll(() => project.remove());

test('under Jest, the kit runs, advances and crashes commands whose providers are overridden', async ({ world }) => {
  cpSync(new URL('under-jest.js', import.meta.url), path('module/shop.test.js'));
  // Jest wants a configuration in its working directory too.
  writeFileSync(join(world.folder, 'package.json'), '{}');
  const jest = world.run(
    process.execPath,
    [join(ROOT, 'node_modules/jest/bin/jest.js'), '-c', path('module/package.json')],
    {
      NODE_OPTIONS: '--experimental-vm-modules',
      DATABASE_URL: undefined,
      REDIS_URL: undefined,
    },
  );
  expect(await jest.exited({ timeoutMs: 85_000 }), jest.output).toBe(0);
  expect(jest.output).toMatch(/Tests: +3 passed/);
});

test('a CommonJS app is migrated by the command, drains at SIGTERM, and loses nothing to SIGKILL', async ({
  world,
}) => {
  writeFileSync(
    path('commonjs/onceward.js'),
    `const { NestFactory } = require('@nestjs/core');
    exports.default = require('onceward/nestjs').appOf(NestFactory.create(require('./main.js').AppModule, { logger: false }));`,
  );
  const migrate = world.cli(['migrate', path('commonjs/onceward.js')]);
  expect(await migrate.exited(), migrate.output).toBe(0);
  expect(await world.count('onceward.workers')).toBe(0);
  await world.sql(TABLES);

  const holder = await world.session();
  const blocked = () => world.count("pg_locks where relation = 'effects'::regclass and not granted");
  async function start(env) {
    const args = ['-e', `require(${JSON.stringify(path('commonjs/main.js'))}).main()`];
    const server = world.run(process.execPath, args, { REDIS_URL: undefined, ...env });
    await server.waitForLine(/^http:/, { timeoutMs: 60_000 });
    return { server, post: poster(server.lines.find((line) => line.startsWith('http:'))) };
  }
  const [first, second] = await Promise.all([start({ ONCEWARD_LEASE_MS: '1500' }), start()]);

  await holder.query('begin; lock table effects');
  const cutOff = first.post('/notes', 'note').catch(() => 'cut off');
  await until(blocked);
  await first.server.kill();
  await holder.query('commit');
  expect(await cutOff).toBe('cut off');
  await until(async () => (await second.post('/notes', 'note')).status === 201);

  await holder.query('begin; lock table effects');
  const answer = second.post('/orders', 'tea', { sku: 'tea' });
  await until(blocked);
  const stopped = second.server.terminate();
  await holder.query('commit');
  expect((await answer).text).toBe('{"price":5}');
  await stopped;
  expect(await world.sql('select what from effects order by 1')).toEqual([{ what: 'note' }, { what: 'tea' }]);
  expect(await world.count('parcels')).toBe(1);

  const status = world.cli(['status', 'tea', '--app', path('commonjs/onceward.js')]);
  expect([await status.exited(), status.output]).toEqual([0, expect.stringContaining('succeeded')]);
});
