import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from './support/programs.js';

/** From the top down. A part imports only parts on later lines. */
const LAYERS = [
  ['cli', 'testing', 'integrations/nestjs'],
  ['index'],
  ['runtime'],
  ['dashboard', 'integrations'],
  ['http'],
  ['operate'],
  ['accept'],
  ['schedule'],
  ['execute'],
  ['settle'],
  ['results', 'events'],
  ['adapters'],
  ['telemetry'],
  ['define'],
  ['client'],
  ['request'],
  ['flow'],
];

/** The one folder that may load each outside system's package. */
const OWNERS: Record<string, string> = {
  pg: 'adapters/postgres',
  '@electric-sql/pglite': 'adapters/postgres',
  ioredis: 'adapters/redis',
  bullmq: 'adapters/bullmq',
  kafkajs: 'adapters/kafka',
  fastify: 'http',
  '@nestjs/common': 'integrations/nestjs',
  '@nestjs/core': 'integrations/nestjs',
  rxjs: 'integrations/nestjs',
};

/** These files, and all that they load, do no I/O. */
const PURE = ['src/schedule/policy.ts', 'src/settle/rules.ts', 'src/execute/workflow/journal.ts'];

const STATIC_IMPORT = /^(?:import|export)\s+(type\s)?(?:[\w\s{},*$]*?\sfrom\s+)?'([^']+)'/gm;
const DYNAMIC_IMPORT = /(typeof\s+)?\b(?:import|require)\(\s*'([^']+)'/g;

const partOf = (path: string) => /^[^/]*\/(integrations\/nestjs(?=\/)|[^/.]*)/.exec(path)?.[1] ?? '';
const depthOf = (part: string) => LAYERS.findIndex((layer) => layer.includes(part));

function faultOf(file: string, specifier: string, typeOnly: boolean) {
  const target = specifier.startsWith('.') ? posix.join(posix.dirname(file), specifier) : undefined;
  if (file.startsWith('workers/')) {
    const inside = target ? !target.startsWith('workers/') : /^onceward\/(src|dist)\//.test(specifier);
    return inside ? 'is not the public API' : undefined;
  }
  const part = partOf(file);
  if (target) {
    const allowed = target.startsWith('src/') && (partOf(target) === part || depthOf(partOf(target)) > depthOf(part));
    return allowed ? undefined : 'is not in a lower layer';
  }
  const name = /^(@[^/]+\/)?[^/]+/.exec(specifier)?.[0] ?? '';
  if (name === 'onceward') return 'goes round the layers';
  const owner = OWNERS[name];
  return owner && !file.startsWith(`src/${owner}/`) && !typeOnly ? `belongs to src/${owner}` : undefined;
}

function importsIn(source: string) {
  const found = [...source.matchAll(STATIC_IMPORT), ...source.matchAll(DYNAMIC_IMPORT)];
  return found.map(([, typeOnly, specifier = '']) => ({ specifier, typeOnly: Boolean(typeOnly) }));
}

function faultsIn(file: string, source: string) {
  if (file.startsWith('src/') && depthOf(partOf(file)) < 0) return [`${file} is in no layer`];
  return importsIn(source).flatMap(({ specifier, typeOnly }) => {
    const fault = faultOf(file, specifier, typeOnly);
    return fault ? [`${file}: ${specifier} ${fault}`] : [];
  });
}

type Sources = Map<string, string>;

/** The files that `file` imports, and the names of the packages. */
function dependenciesOf(sources: Sources, file: string, withTypes: boolean) {
  return importsIn(sources.get(file) ?? '')
    .filter(({ typeOnly }) => withTypes || !typeOnly)
    .map(({ specifier }) => {
      if (!specifier.startsWith('.')) return specifier;
      const stem = posix.join(posix.dirname(file), specifier).replace(/\.c?js$/, '');
      return ['.ts', '.tsx', '.cts'].map((ending) => stem + ending).find((path) => sources.has(path)) ?? stem;
    });
}

/** Imports of types count too, since a reader has to follow them. */
function circlesIn(sources: Sources) {
  const circles: string[] = [];
  const cleared = new Set<string>();
  const visit = (file: string, path: string[]) => {
    if (path.includes(file)) circles.push([...path.slice(path.indexOf(file)), file].join(' > '));
    else if (!cleared.has(file)) {
      for (const next of dependenciesOf(sources, file, true)) visit(next, [...path, file]);
      cleared.add(file);
    }
  };
  for (const file of sources.keys()) visit(file, []);
  return circles;
}

const SOURCES: Sources = new Map(
  ['src', 'workers']
    .flatMap((folder) => readdirSync(join(ROOT, folder), { recursive: true }).map((file) => `${folder}/${file}`))
    .filter((file) => /\.([cm]?ts|tsx)$/.test(file) && !file.endsWith('.generated.ts'))
    .map((file) => [file, readFileSync(join(ROOT, file), 'utf8')]),
);

const filesWith = (pattern: RegExp, under: string) =>
  [...SOURCES].filter(([file, source]) => file.startsWith(under) && pattern.test(source)).map(([file]) => file);

test('every import keeps to the layers', () => {
  expect([...SOURCES.keys()]).toContain('src/request/json.ts');
  expect([...SOURCES].flatMap(([file, source]) => faultsIn(file, source))).toEqual([]);
});

test('no files import each other in a circle', () => {
  expect(circlesIn(SOURCES)).toEqual([]);
});

test('the check finds a circle inside a folder, even one that is closed by a type', () => {
  const sources = new Map([
    ['src/flow/a.ts', "import { b } from './b.js';"],
    ['src/flow/b.ts', "import { c } from './c.js';"],
    ['src/flow/c.ts', "import type { A } from './a.js';"],
  ]);
  expect(circlesIn(sources)).toEqual(['src/flow/a.ts > src/flow/b.ts > src/flow/c.ts > src/flow/a.ts']);
});

test("no adapter names a feature's table", () => {
  const table = /onceward\.(keys|pending|finished|steps|history|events|outbox|quarantine|workers|counters)/;
  expect(filesWith(table, 'src/settle/')).not.toEqual([]);
  expect(filesWith(table, 'src/adapters/')).toEqual([]);
});

test("a command's kind is examined in one file", () => {
  const comparison = /kind [!=]== '(handler|transition|workflow)'/;
  // The dashboard is given the kind as text to show.
  const files = filesWith(comparison, 'src/').filter((file) => !file.startsWith('src/dashboard/'));
  expect(files).toEqual(['src/define/kinds.ts']);
});

test('every SQL function is installed by migrate', () => {
  // The testing kit installs its own.
  const product = [...SOURCES].filter(([file]) => !file.startsWith('src/testing/'));
  const declared = product.flatMap(([, source]) =>
    [...source.matchAll(/const (\w+) = (?:sqlFunction|indexedFunction|inBothForms)\(/g)].map(([, name]) => name),
  );
  const listed = /functions: \[([^\]]*)\]/.exec(SOURCES.get('src/runtime/database-schema.ts') ?? '')?.[1];
  expect(declared.sort()).toEqual(listed?.match(/\w+/g)?.sort());
});

test.each(PURE)('%s loads nothing that does I/O', (start) => {
  const loaded = new Set([start]);
  for (const file of loaded) for (const next of dependenciesOf(SOURCES, file, false)) loaded.add(next);
  expect(loaded.size).toBeGreaterThan(1);
  expect([...loaded].filter((file) => /-sql\.ts$/.test(file) || !/^(src\/|node:crypto$)/.test(file))).toEqual([]);
});

test.each([
  ['src/request/a.ts', "import { a } from '../define/app.js';", 'lower layer'],
  ['src/flow/a.ts', "import type {\n  A,\n  B,\n} from '../request/json.js';", 'lower layer'],
  ['src/results/a.ts', "export * from '../events/emit.js';", 'lower layer'],
  ['src/execute/a.ts', "await import('../accept/submit.js');", 'lower layer'],
  ['src/adapters/postgres/a.ts', "import type { A } from '../../settle/change.js';", 'lower layer'],
  ['src/http/a.ts', "import '../runtime/connect.js';", 'lower layer'],
  ['src/http/a.ts', "import { connect } from 'onceward';", 'round the layers'],
  ['src/adapters/redis/a.ts', "import pg, { type Pool } from 'pg';", 'belongs to src/adapters/postgres'],
  ['src/runtime/a.ts', "await import('@electric-sql/pglite/live');", 'belongs to src/adapters/postgres'],
  ['src/misc/a.ts', '', 'no layer'],
  ['workers/orders/a.ts', "import { a } from '../../src/index.js';", 'public API'],
])('the check refuses %s with %j', (file, source, fault) => {
  expect(faultsIn(file, source)).toEqual([expect.stringContaining(fault)]);
});

test('the check allows the types of an outside system anywhere', () => {
  expect(faultsIn('src/define/a.ts', "import type { Pool } from 'pg';\ntype A = typeof import('bullmq');")).toEqual([]);
});
