import { Argument, InvalidArgumentError, program } from 'commander';
import { Arena } from './harness/arena.js';
import { install } from './harness/install.js';
import type { Figures, Suite, Trial } from './harness/suite.js';
import { describeMachine, type Results, saveResults } from './report/results.js';
import { formatNumber, report } from './report/tables.js';
import { SUITES } from './suites/index.js';

const ROUNDS = 3;

const positive = (pattern: RegExp, advice: string) => (text: string) => {
  if (pattern.test(text) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError(advice);
};

program
  .name('npm run bench --')
  .description('Measures Onceward and its peers on throwaway servers, with durability on.')
  .addArgument(new Argument('[suites...]', 'default: all').choices(SUITES.map(({ name }) => name)))
  .option('--rounds <count>', `default: ${ROUNDS}, and 1 of long trials`, positive(/^\d+$/, 'Give a whole number.'))
  .option('--scale <factor>', 'multiplies every duration and size', positive(/^\d*\.?\d+$/, 'Give one such as 0.5.'), 1)
  .option('--only <contestants>', 'these alone, separated by commas', (text) => text.split(','))
  .option('--cpu-prof', 'write CPU profiles to bench/profiles')
  .option('--statements', 'print the costliest SQL of each trial, from pg_stat_statements')
  .addHelpText('after', '\nResults are saved to bench/results, except with one of the last three options.')
  .parse();
const { rounds, only, ...options } = program.opts<{
  rounds?: number;
  scale: number;
  only?: string[];
  cpuProf?: boolean;
  statements?: boolean;
}>();

const suites = SUITES.filter(({ name }) => program.args.length === 0 || program.args.includes(name));
const names = [...new Set(suites.flatMap(({ contestants }) => Object.keys(contestants)))];
const unknown = only?.find((name) => !names.includes(name));
if (unknown !== undefined) program.error(`There is no contestant "${unknown}". Choose from: ${names.join(', ')}.`);

const entrants = ({ contestants }: Suite): [string, Trial][] =>
  Object.entries(contestants).filter(([name]) => !only || only.includes(name));

/** Suites that share a trial run together, so that their ratios too are taken within a round. */
function heats(): Suite[][] {
  const all: Suite[][] = [];
  for (const suite of suites.filter((each) => entrants(each).length > 0)) {
    const own = Object.values(suite.contestants);
    const shares = ({ contestants }: Suite): boolean => Object.values(contestants).some((trial) => own.includes(trial));
    const heat = all.find((each) => each.some(shares));
    if (heat) heat.push(suite);
    else all.push([suite]);
  }
  return all;
}

/** A trial that fails is dropped with all its figures, and the others go on. */
async function runHeat(arena: Arena, heat: Suite[]): Promise<Map<Trial, Figures[]>> {
  const order = heat
    .flatMap((suite) => entrants(suite).map(([name, trial]) => ({ suite, name, trial })))
    .filter(({ trial }, index, all) => all.findIndex((other) => other.trial === trial) === index);
  const measured = new Map(order.map(({ trial }): [Trial, Figures[]] => [trial, []]));
  // Back and forth, so that no contestant always has the same place.
  for (let round = 1; round <= (rounds ?? ROUNDS); round++, order.reverse()) {
    for (const { suite, name, trial } of order) {
      if (!measured.has(trial) || round > (rounds ?? (trial.long ? 1 : ROUNDS))) continue;
      const [label, startedAt] = [`${suite.name}, round ${round}, ${name}`, Date.now()];
      try {
        const figures = await arena.run(suite.name, name, trial);
        measured.get(trial)?.push(figures);
        const [heading, value = 0] = Object.entries(figures)[0] ?? [];
        console.error(`${label} (${Math.round((Date.now() - startedAt) / 1000)} s): ${heading} ${formatNumber(value)}`);
      } catch (error) {
        console.error(`${label} FAILED: ${(error as Error).message}`);
        measured.delete(trial);
        process.exitCode = 1;
      }
    }
  }
  await arena.stopBroker();
  return measured;
}

const node = await install().catch((error) => program.error(error.message));
const machine = describeMachine(node);
console.log(machine);
const arena = await Arena.open({ node, ...options });
try {
  for (const heat of heats()) {
    const measured = await runHeat(arena, heat);
    for (const suite of heat) {
      const finished = entrants(suite).filter(([, trial]) => measured.has(trial));
      const contestants = Object.fromEntries(finished.map(([name, trial]) => [name, measured.get(trial) ?? []]));
      const results: Results = { at: new Date().toISOString(), machine, scale: options.scale, contestants };
      console.log(`\n## ${suite.name}\n\n${report(suite, results)}\n`);
      const whole = finished.length === Object.keys(suite.contestants).length;
      if (whole && !only && !options.cpuProf && !options.statements) saveResults(suite, results);
    }
  }
} finally {
  await arena.close();
}
