// Writes the saved results into docs/performance.md, between its markers, and draws the chart.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../test/support/programs.js';
import type { Suite } from '../harness/suite.js';
import { SUITES } from '../suites/index.js';
import { chart } from './chart.js';
import { loadResults, type Results } from './results.js';
import { report } from './tables.js';

function saved(name: string): [Suite, Results] {
  const suite = SUITES.find((each) => each.name === name);
  const results = suite && loadResults(suite);
  if (results?.scale !== 1 || !suite) throw new Error(`Measure it at full scale first: npm run bench -- ${name}`);
  return [suite, results];
}

const page = join(ROOT, 'docs/performance.md');
const text = readFileSync(page, 'utf8').replace(/<!-- (\S+) -->\n[\s\S]*?<!-- \/ -->/g, (_, name: string) => {
  const figures = name === 'machine' ? `${saved('uniform')[1].machine}.` : report(...saved(name));
  return `<!-- ${name} -->\n${figures}\n<!-- / -->`;
});
writeFileSync(page, text);
writeFileSync(
  join(ROOT, 'docs/performance.svg'),
  chart({ 'Commands/s, 10,000 wallets': saved('uniform')[1], 'Commands/s, one hot wallet': saved('hot')[1] }),
);
