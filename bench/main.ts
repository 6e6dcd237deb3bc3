import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { availableParallelism, cpus, tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { InvalidArgumentError, Option, program } from 'commander';
import { Child } from '../test/support/child.js';
import { createDatabase, Postgres } from '../test/support/postgres.js';
import { installMissing, lacking, programPath, ROOT } from '../test/support/programs.js';
import { Redis } from '../test/support/redis.js';
import { type Rates, report } from './report.js';
import type { Run } from './run.js';
import { type Load, SUBMITTERS, WALLETS } from './workload.js';

const CONTESTANTS = readdirSync(join(ROOT, 'bench/contestants')).map((file) => basename(file, '.ts'));
const LOADS = Object.keys(WALLETS);

function positive(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number from 1 up.');
}

async function measure(postgres: Postgres, contestant: string, load: Load, size: number): Promise<number> {
  const database = await createDatabase(postgres.url);
  const redis = await Redis.start({ durable: true });
  const run: Run = { contestant, load, size, databaseUrl: database.url, redisUrl: redis.url };
  const args = ['--import', createRequire(import.meta.url).resolve('tsx'), join(ROOT, 'bench/run.ts')];
  // Away from tsconfig.json, whose paths would have tsx load the source in place of the build.
  const child = new Child(process.execPath, [...args, JSON.stringify(run)], { cwd: tmpdir() });
  try {
    const exit = await child.exited({ what: `${contestant} to finish`, timeoutMs: 60_000 + size * 50 });
    const rate = /^rate (\S+)$/m.exec(child.output)?.[1];
    if (exit !== 0 || !rate) throw new Error(`${contestant} failed on the ${load} load.`);
    return Number(rate);
  } finally {
    for (const line of child.lines.filter((line) => !line.startsWith('rate ')).slice(-40)) console.error(line);
    await child.kill();
    await redis.close();
    await database.drop();
  }
}

const { contestants, loads, size, rounds } = program
  .name('npm run bench --')
  .description('Runs the debit workload on throwaway servers, with durability on.')
  .addOption(new Option('--contestants <names...>').choices(CONTESTANTS).default(CONTESTANTS))
  .addOption(new Option('--loads <names...>').choices(LOADS).default(LOADS))
  .option('--size <count>', 'distinct commands in each run', positive, 20_000)
  .option('--rounds <count>', 'runs of each contestant on each load', positive, 3)
  .parse()
  .opts<{ contestants: string[]; loads: Load[]; size: number; rounds: number }>();

installMissing(['postgres', 'redis']);
const lack = lacking('postgres') ?? lacking('redis');
if (lack) program.error(lack);

const byLoad = new Map<Load, Rates>(loads.map((load) => [load, new Map(contestants.map((name) => [name, []]))]));
const postgres = await Postgres.start({ durable: true });
try {
  for (let round = 0; round < rounds; round++) {
    for (const [load, rates] of byLoad) {
      // Each round starts with another contestant, so that none always has the same place.
      const order = [...rates];
      order.push(...order.splice(0, round % order.length));
      for (const [contestant, own] of order) {
        const rate = await measure(postgres, contestant, load, size);
        own.push(rate);
        console.error(`round ${round + 1}, ${load}, ${contestant}: ${Math.round(rate)}/s`);
      }
    }
  }
} finally {
  await postgres.close();
}

const versionOf = (path: string): string | undefined =>
  /\d+\.[\d.]+/.exec(String(execFileSync(path, ['--version'])))?.[0];
console.log(`
${size} commands, one in five sent twice, by ${SUBMITTERS} submitters; rounds: ${rounds}.
${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.versions.node}.
Postgres ${versionOf(programPath('postgres', 'postgres'))} with fsync and synchronous_commit on.
Redis ${versionOf(programPath('redis', 'redis-server'))} with appendonly on.

${report(byLoad, contestants.includes('recipe') ? 'recipe' : String(contestants[0]))}`);
