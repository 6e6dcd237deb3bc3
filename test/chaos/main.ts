import { Command, InvalidArgumentError, Option } from 'commander';
import { installKafka, lackingKafka } from '../support/kafka/jars.js';
import { installMissing, lacking } from '../support/programs.js';
import { type CampaignOptions, runCampaign } from './campaign.js';
import { FAULT_NAMES, type FaultName } from './faults.js';
import { MUTANTS } from './mutants.js';
import { Tally } from './tally.js';

const MUTANT_SIZE = { requests: 5000, faults: 8 };
const LINE_MS = 5000;

function whole(least: number): (text: string) => number {
  return (text) => {
    if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number, ${least} or more.`);
  };
}

const program = new Command('npm run chaos --')
  .description('Runs load and faults against the built package, on servers of its own, and checks the outcome.')
  .option('--seed <n,n,…>', 'one campaign for each seed', (text) => text.split(',').map(whole(0)), [1])
  .option('--requests <n>', 'for each seed', whole(1), 40_000)
  .option('--faults <n>', 'for each seed', whole(0), 41)
  .option('--rate <n>', 'the most new requests in a second', whole(1), 1000)
  .addOption(new Option('--only <kinds...>', 'these kinds of fault alone').choices(FAULT_NAMES))
  .option('--fsync', 'have Postgres wait for the disk')
  .option('--timed', 'time recovery from every fault that can be timed')
  .option('--log <file>', "append the faults and the processes' logs to this file")
  .addOption(
    new Option('--mutants [names...]', 'demand that patched products are caught').choices(Object.keys(MUTANTS)),
  );
const {
  seed: seeds,
  log,
  mutants,
  ...size
} = program.parse().opts<{
  seed: number[];
  requests: number;
  faults: number;
  rate: number;
  only?: FaultName[];
  timed?: true;
  fsync?: true;
  log?: string;
  mutants?: true | string[];
}>();

async function run(label: string, options: CampaignOptions): Promise<Tally> {
  const { stderr } = process;
  const startedAt = performance.now();
  let printedAt = 0;
  const onProgress = (state: string): void => {
    const now = performance.now();
    const line = `${label}, ${Math.round((now - startedAt) / 1000)} s, ${state}`;
    if (stderr.isTTY) stderr.write(`\r${line.slice(0, stderr.columns - 1)}\x1b[K`);
    else if (now - printedAt > LINE_MS) {
      stderr.write(`${line}\n`);
      printedAt = now;
    }
  };
  onProgress('starting servers');
  const tally = await runCampaign({ ...options, logFile: log, onProgress });
  if (stderr.isTTY) stderr.write('\r\x1b[K');
  console.log([`${label}: ${tally.headline}`, ...tally.describeViolations()].join('\n'));
  return tally;
}

async function runSeeds(): Promise<boolean> {
  const total = new Tally();
  for (const seed of seeds) total.include(await run(`Seed ${seed}`, { ...size, seed }));
  console.log(`\n${total.describe()}\nTotal: ${total.headline}`);
  return total.violations.length === 0;
}

async function runMutants(): Promise<boolean> {
  const verdicts: string[] = [];
  for (const [name, { patches, faults, rule }] of Object.entries(MUTANTS)) {
    if (Array.isArray(mutants) && !mutants.includes(name)) continue;
    const { violations } = await run(name, { ...MUTANT_SIZE, seed: seeds[0] ?? 1, only: faults, patches });
    const caught = violations.filter((violation) => violation.rule === rule).length;
    verdicts.push(`${name}: ${caught > 0 ? 'caught' : 'SURVIVED'}, ${caught} times "${rule}"`);
  }
  console.log(`\n${verdicts.join('\n')}`);
  return !verdicts.some((verdict) => verdict.includes('SURVIVED'));
}

installMissing(['postgres', 'redis']);
installKafka();
const lack = lacking('postgres') ?? lacking('redis') ?? lackingKafka();
if (lack) program.error(lack);
process.exit((await (mutants ? runMutants() : runSeeds())) ? 0 : 1);
