import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import * as onceward from 'onceward';
import { expect, ROOT, test, V8_FLAGS } from '../support/index.js';
import { blocksOf, PAGES, snippetsOf, textOf } from './pages.js';

const everywhere = (...languages) => PAGES.flatMap((page) => snippetsOf(page, ...languages));
const exportsOf = (file) =>
  textOf(`test/manual/surroundings/${file}`).match(/(?<=^export (declare )?(const|function) )\w+/gm);

test("the README's example prints what it says", () => {
  const [[input], [printed]] = [snippetsOf('README.md', 'ts'), snippetsOf('README.md', 'text')];
  const output = execFileSync(process.execPath, ['--input-type=module'], {
    input,
    cwd: ROOT,
    env: V8_FLAGS,
    timeout: 80_000,
  });
  expect(String(output)).toBe(printed);
});

/** Imports the names that a snippet leaves to its reader: from its page's own surroundings, or the common ones. */
function completed(page, code) {
  const own = `${basename(page, '.md')}.ts`;
  const files = readdirSync(join(ROOT, 'test/manual/surroundings')).filter((file) => file === own);
  const sources = [
    ['onceward', Object.keys(onceward)],
    ...[...files, 'common.ts'].map((file) => [`./surroundings/${file.replace(/ts$/, 'js')}`, exportsOf(file)]),
  ];
  const taken = new Set(
    code
      .match(/^import .*?from|^(export )?(const|function|class) \w+/gm)
      ?.join(' ')
      .match(/\w+/g),
  );
  const imports = sources.map(([from, names]) => {
    const free = names.filter((name) => !taken.has(name) && taken.add(name));
    return `import { ${free} } from '${from}';`;
  });
  return `${imports.join('')}${code}`;
}

test('every snippet of TypeScript or JavaScript compiles against the package', ({ world }) => {
  const write = (name, text) => writeFileSync(join(world.folder, name), text);
  // By self-reference, as the repository's own package.json would allow.
  for (const part of ['package.json', 'dist']) cpSync(join(ROOT, part), join(world.folder, part), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(world.folder, 'node_modules'));
  mkdirSync(join(world.folder, 'manual'));
  cpSync(new URL('surroundings', import.meta.url), join(world.folder, 'manual/surroundings'), { recursive: true });
  for (const name of ['app.ts', 'schema.ts']) cpSync(join(ROOT, 'starter', name), join(world.folder, 'manual', name));
  // The tutorial's files import each other, and its own test compiles them.
  const pages = PAGES.filter((page) => page !== 'docs/tutorial.md');
  for (const page of pages) {
    for (const [index, code] of snippetsOf(page, 'ts', 'js').entries()) {
      write(`manual/${page.replace('/', '-')}-${index + 1}.ts`, completed(page, code));
    }
  }
  const compilerOptions = { module: 'nodenext', strict: true, skipLibCheck: true, noEmit: true, types: ['node'] };
  write(
    'tsconfig.json',
    JSON.stringify({ compilerOptions: { ...compilerOptions, experimentalDecorators: true }, include: ['manual'] }),
  );
  const tsc = [join(ROOT, 'node_modules/typescript/bin/tsc'), '--listFiles', '--checkers', '1'];
  const { stdout, status } = spawnSync(process.execPath, tsc, { cwd: world.folder, encoding: 'utf8', timeout: 80_000 });
  expect(stdout.split('\n').filter((line) => line && !line.startsWith('/'))).toEqual([]);
  expect([status, stdout.match(/\.md-\d+\.ts$/gm).length]).toEqual([
    0,
    pages.flatMap((page) => snippetsOf(page, 'ts', 'js')).length,
  ]);
});

test('every shell snippet parses, and uses only scripts, commands and flags that exist', () => {
  const { scripts } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  const cli = textOf('test/compat/surface/cli.txt');
  for (const input of everywhere('sh')) {
    execFileSync('sh', ['-n'], { input });
    for (const [, script] of input.matchAll(/npm run ([\w:]+)/g)) expect(Object.keys(scripts)).toContain(script);
    for (const [, verb, rest] of input.matchAll(/(?:^| )onceward (\w+)([^#\n]*)/gm)) {
      const usage = new RegExp(`^onceward ${verb} .*(\n {2}.*)*`, 'm').exec(cli)?.[0];
      expect(usage, verb).toBeDefined();
      for (const flag of rest.match(/(?<= )--?[a-z-]+/g) ?? []) expect(usage).toMatch(new RegExp(` ${flag}\\b`));
    }
  }
});

test('every JSON snippet parses, and no snippet is of a kind that goes unchecked', () => {
  for (const code of everywhere('json')) expect(JSON.parse(code)).toBeTypeOf('object');
  const languages = new Set(PAGES.flatMap(blocksOf).map(({ language }) => language));
  // test/runtime/migrations.test.ts runs the SQL.
  expect([...languages].sort()).toEqual(['js', 'json', 'sh', 'sql', 'text', 'ts']);
});
