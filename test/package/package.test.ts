import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { Child } from '../support/child.js';
import { expect, ROOT, test, V8_FLAGS } from '../support/index.js';
import { type Folder, temporaryFolder } from '../support/leftovers.js';

const FORMATS = ['module', 'commonjs'];
const OUTCOME = {
  first: { balance: 70 },
  replayed: true,
  tooMuch: 'INSUFFICIENT_FUNDS',
  closing: 'NOT_EMPTY',
  reused: 'IDEMPOTENCY_KEY_REUSED',
  rows: [{ id: 'w', status: 'open', balance: 70, version: 1 }],
};

let project: Folder;
const compiled = {};

async function node(folder, ...args) {
  const child = new Child(process.execPath, args, { cwd: join(project.path, folder), env: V8_FLAGS });
  const exit = await child.exited({ timeoutMs: 80_000 }).finally(() => child.kill());
  return { exit, output: child.output };
}

async function outcomeOf(format, script) {
  const { exit, output } = await node(format, `--input-type=${format}`, '-e', script);
  expect(exit, output).toBe(0);
  return JSON.parse(/^outcome (.*)$/m.exec(output)?.[1] ?? 'null');
}

/** Lays out what an install gives: the published files and the declared dependencies, and no others. */
function install(modules) {
  const { files, dependencies, peerDependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  for (const file of ['package.json', ...files]) {
    cpSync(join(ROOT, file), join(modules, 'onceward', file), { recursive: true });
  }
  for (const name of [
    ...Object.keys({ ...dependencies, ...peerDependencies }),
    'zod',
    '@types/node',
    '@types/express',
  ]) {
    mkdirSync(dirname(join(modules, name)), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules', name), join(modules, name));
  }
}

beforeAll(async () => {
  project = temporaryFolder('consumer');
  install(join(project.path, 'node_modules'));
  // Under node16, unlike nodenext, CommonJS code cannot fall back on ESM declarations.
  const compilerOptions = { module: 'node16', target: 'es2022', strict: true, skipLibCheck: true, types: ['node'] };
  for (const type of FORMATS) {
    const folder = join(project.path, type);
    cpSync(new URL('consumer', import.meta.url), folder, { recursive: true });
    writeFileSync(join(folder, 'package.json'), JSON.stringify({ type }));
    writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
    compiled[type] = await node(
      type,
      join(ROOT, 'node_modules/typescript/bin/tsc'),
      '--declaration',
      '--checkers',
      '1',
    );
  }
});

afterAll(() => project.remove());

test.for(FORMATS)('in a %s project, right code compiles and wrong code does not', (format) => {
  expect(compiled[format]).toEqual({ exit: 0, output: '' });
});

test('an ESM project runs commands on PGlite', async () => {
  const script = `import { connect } from 'onceward'; import { run } from './scenario.js';
    await run(connect, { dataDir: 'data' });`;
  expect(await outcomeOf('module', script)).toEqual(OUTCOME);
});

test('a CommonJS project runs commands on PGlite', async () => {
  const script = `require('./scenario.js').run(require('onceward').connect, { dataDir: 'data' });`;
  expect(await outcomeOf('commonjs', script)).toEqual(OUTCOME);
});

test('the ESM build runs an app that the CommonJS build defined', async ({ world }) => {
  const script = `import { createRequire } from 'node:module'; import { connect } from 'onceward';
    const require = createRequire(import.meta.url);
    if (require('onceward').connect === connect) throw new Error('There is only one copy.');
    await require('../commonjs/scenario.js').run(connect, '${world.databaseUrl}');`;
  expect(await outcomeOf('module', script)).toEqual(OUTCOME);
});

test.for([
  ['module', "await import('onceward')"],
  ['commonjs', "require('onceward')"],
])('loading it as %s loads no broker, PGlite or Fastify', async ([format, load]) => {
  // The debugger hears of every script, whichever loader brought it.
  const script = `const session = new (process.getBuiltinModule('inspector').Session)();
    const urls = [];
    session.connect();
    session.on('Debugger.scriptParsed', ({ params }) => urls.push(params.url));
    ${load};
    session.post('Debugger.enable');
    const packages = urls.map((url) => /.*node_modules.((@[^/]+.)?[^/]+)/.exec(url)?.[1]);
    console.log('outcome', JSON.stringify([...new Set(packages)].filter(Boolean)));`;
  const loaded = await outcomeOf(format, script);
  expect(loaded).toEqual(expect.arrayContaining(['onceward', 'drizzle-orm']));
  expect(loaded.filter((name) => /bullmq|ioredis|kafka|pglite|fastify|nestjs|rxjs/.test(name))).toEqual([]);
});
