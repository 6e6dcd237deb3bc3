import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, totalmem } from 'node:os';
import { join } from 'node:path';
import { programPath, ROOT } from '../../test/support/programs.js';
import type { Figures, Suite } from '../harness/suite.js';

const FOLDER = join(ROOT, 'bench/results');

export interface Results {
  at: string;
  machine: string;
  scale: number;
  /** The figures of each round. */
  contestants: Record<string, Figures[]>;
}

export function saveResults({ name }: Suite, results: Results): void {
  mkdirSync(FOLDER, { recursive: true });
  writeFileSync(join(FOLDER, `${name}.json`), `${JSON.stringify(results, null, 2)}\n`);
}

export function savedResults(suite: string): Results {
  const path = join(FOLDER, `${suite}.json`);
  const results: Results | undefined = existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')) : undefined;
  if (results?.scale !== 1) throw new Error(`Measure it at full scale first: npm run bench -- ${suite}`);
  return results;
}

export function describeMachine(node: string): string {
  const versionOf = (path: string): string | undefined =>
    /\d+\.[\d.]+/.exec(String(execFileSync(path, ['--version'])))?.[0];
  const peers = JSON.parse(readFileSync(join(ROOT, 'bench/package.json'), 'utf8')).dependencies;
  return [
    `${availableParallelism()} cores of ${cpus()[0]?.model} with ${Math.round(totalmem() / 2 ** 30)} GB`,
    `Node ${versionOf(node)}`,
    `Postgres ${versionOf(programPath('postgres', 'postgres'))}`,
    `Redis ${versionOf(programPath('redis', 'redis-server'))}`,
    `pg-boss ${peers['pg-boss']}`,
    `DBOS ${peers['@dbos-inc/dbos-sdk']}`,
  ].join(', ');
}
