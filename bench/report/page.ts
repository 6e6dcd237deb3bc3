// Writes the saved results into docs/performance.md, between its markers, and draws the chart.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../test/support/programs.js';
import { chart } from './chart.js';
import { PAGE_TABLES } from './page-tables.js';
import { savedResults } from './results.js';

const page = join(ROOT, 'docs/performance.md');
const text = readFileSync(page, 'utf8').replace(/<!-- (\S+) -->\n[\s\S]*?<!-- \/ -->/g, (_, name: string) => {
  const write = PAGE_TABLES[name];
  if (!write) throw new Error(`There is no table "${name}".`);
  return `<!-- ${name} -->\n${write()}\n<!-- / -->`;
});
writeFileSync(page, text);
writeFileSync(join(ROOT, 'docs/performance.svg'), chart('Commands a second', savedResults('uniform')));
