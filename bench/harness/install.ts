import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { nodeProgram } from '../../test/deployments/rig/tools.js';
import { installMissing, lacking, ROOT } from '../../test/support/programs.js';

export const BENCH = join(ROOT, 'bench');
const NODE_MAJOR = 24;

function run(program: string, args: string[]): void {
  const { status } = spawnSync(program, args, { cwd: BENCH, stdio: ['ignore', 'ignore', 'inherit'], timeout: 600_000 });
  if (status !== 0) throw new Error(`This failed: ${program} ${args.join(' ')}`);
}

/** pg-boss needs a newer Node than the package does, and all contestants run on the same one. */
function installNode(): string {
  if (Number.parseInt(process.versions.node, 10) >= NODE_MAJOR) return process.execPath;
  return nodeProgram(NODE_MAJOR);
}

function installPeers(): void {
  const lock = readFileSync(join(BENCH, 'package-lock.json'), 'utf8');
  const installed = join(BENCH, 'node_modules/.installed-lock');
  if (existsSync(installed) && readFileSync(installed, 'utf8') === lock) return;
  console.error('Installing the peers into bench/node_modules');
  run('npm', ['ci', '--ignore-scripts', '--no-audit', '--loglevel=error']);
  writeFileSync(installed, lock);
}

/** Trials run as plain JavaScript on the built package, so that no loader shows in their time or memory. */
async function compile(): Promise<void> {
  rmSync(join(BENCH, 'dist'), { recursive: true, force: true });
  await build({
    absWorkingDir: BENCH,
    entryPoints: ['harness/trial-process.ts', 'harness/helper-process.ts'],
    outdir: 'dist',
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    packages: 'external',
    plugins: [
      {
        name: 'the built package',
        setup: ({ onResolve }) =>
          onResolve({ filter: /^onceward(\/prisma)?$/ }, ({ path }) => ({
            path: `../../dist/esm/${path === 'onceward' ? 'index' : 'integrations/prisma'}.js`,
            external: true,
          })),
      },
    ],
  });
}

/** Gets all that trials need, and returns the Node to run them on. */
export async function install(): Promise<string> {
  installMissing(['postgres', 'redis']);
  const lack = lacking('postgres') ?? lacking('redis');
  if (lack) throw new Error(lack);
  installPeers();
  await compile();
  return installNode();
}
