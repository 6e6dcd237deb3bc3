import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from './support/programs.js';

/** From the top down. A part imports only parts on later lines. */
const LAYERS = [
  ['cli', 'testing'],
  ['index'],
  ['connect'],
  ['adapters'],
  ['http'],
  ['worker'],
  ['pipeline'],
  ['intake'],
  ['transport', 'redis', 'postgres'],
  ['telemetry'],
  ['settings'],
  ['app'],
  ['client'],
  ['request'],
  ['flow'],
];

/** The one part that may load each outside system's package. */
const OWNERS: Record<string, string> = {
  pg: 'postgres',
  '@electric-sql/pglite': 'postgres',
  ioredis: 'redis',
  bullmq: 'transport',
  kafkajs: 'transport',
  fastify: 'http',
};

const STATIC_IMPORT = /^(?:import|export)\s+(type\s)?(?:[\w\s{},*$]*?\sfrom\s+)?'([^']+)'/gm;
const DYNAMIC_IMPORT = /(typeof\s+)?\b(?:import|require)\(\s*'([^']+)'/g;

const partOf = (path: string) => path.split('/')[1]?.replace(/\.[jt]s$/, '') ?? '';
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
  return owner && owner !== part && !typeOnly ? `belongs to src/${owner}` : undefined;
}

function faultsIn(file: string, source: string) {
  if (file.startsWith('src/') && depthOf(partOf(file)) < 0) return [`${file} is in no layer`];
  const imports = [...source.matchAll(STATIC_IMPORT), ...source.matchAll(DYNAMIC_IMPORT)];
  return imports.flatMap(([, typeOnly, specifier = '']) => {
    const fault = faultOf(file, specifier, Boolean(typeOnly));
    return fault ? [`${file}: ${specifier} ${fault}`] : [];
  });
}

test('every import keeps to the layers', () => {
  const files = readdirSync(ROOT)
    .filter((folder) => folder === 'src' || folder === 'workers')
    .flatMap((folder) => readdirSync(join(ROOT, folder), { recursive: true }).map((file) => `${folder}/${file}`))
    .filter((file) => /\.([cm]?ts|tsx)$/.test(file));
  expect(files).toContain('src/request/json.ts');
  expect(files.flatMap((file) => faultsIn(file, readFileSync(join(ROOT, file), 'utf8')))).toEqual([]);
});

test.each([
  ['src/request/a.ts', "import { a } from '../app/app.js';", 'lower layer'],
  ['src/flow/a.ts', "import type {\n  A,\n  B,\n} from '../request/json.js';", 'lower layer'],
  ['src/redis/a.ts', "export * from '../postgres/pool.js';", 'lower layer'],
  ['src/transport/a.ts', "await import('../redis/locks.js');", 'lower layer'],
  ['src/http/a.ts', "import '../connect.js';", 'lower layer'],
  ['src/http/a.ts', "import { connect } from 'onceward';", 'round the layers'],
  ['src/pipeline/a.ts', "import pg, { type Pool } from 'pg';", 'belongs to src/postgres'],
  ['src/connect.ts', "await import('@electric-sql/pglite/live');", 'belongs to src/postgres'],
  ['src/misc/a.ts', '', 'no layer'],
  ['workers/orders/a.ts', "import { a } from '../../src/index.js';", 'public API'],
])('the check refuses %s with %j', (file, source, fault) => {
  expect(faultsIn(file, source)).toEqual([expect.stringContaining(fault)]);
});

test('the check allows the types of an outside system anywhere', () => {
  expect(faultsIn('src/app/a.ts', "import type { Pool } from 'pg';\ntype A = typeof import('bullmq');")).toEqual([]);
});
