// One trial, in a process of its own.
import { SUITES } from '../suites/index.js';
import { seed } from '../suites/large.js';
import type { Stage } from './suite.js';

export interface Order {
  trial: [suite: string, contestant: string] | 'seed';
  stage: Stage;
}

const { trial, stage }: Order = JSON.parse(process.argv[2] ?? '');
const found = trial === 'seed' ? seed : SUITES.find(({ name }) => name === trial[0])?.contestants[trial[1]];
if (!found) throw new Error(`There is no trial ${trial}.`);
// A peer may leave timers behind.
process.stdout.write(`figures ${JSON.stringify(await found.run(stage))}\n`, () => process.exit(0));
