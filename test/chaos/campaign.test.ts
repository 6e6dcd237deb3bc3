import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from '../support/index.js';
import { lackingKafka } from '../support/kafka/jars.js';
import { runCampaign } from './campaign.js';
import { planLoad } from './load.js';
import { MUTANTS } from './mutants.js';
import { planFaults } from './schedule.js';
import { installProduct } from './subject/product.js';

test('a short campaign ends with no violation', { timeout: 400_000 }, async ({ skip }) => {
  if (lackingKafka()) skip(lackingKafka());
  const only = [
    ...['worker-killed', 'worker-frozen', 'redis-flushed', 'postgres-crashed', 'commit-reply-lost'],
    ...['connections-half-open', 'provider-fails-after'],
  ];
  const tally = await runCampaign({ seed: 1, requests: 3000, faults: only.length, only });
  expect(tally.violations).toEqual([]);
  expect(tally.of('requests')).toBeGreaterThanOrEqual(3000);
  expect([tally.of('worker-killed'), tally.of('postgres-crashed')]).toEqual([1, 1]);
});

test('the seed fixes the load and the schedule', () => {
  const plan = (seed) => JSON.stringify([[...planLoad(seed, 500)], planFaults({ seed, requests: 500, faults: 50 })]);
  expect(plan(1)).toBe(plan(1));
  expect(plan(1)).not.toBe(plan(2));
});

test("every mutant's patch still fits the product", ({ world }) => {
  const patches = Object.values(MUTANTS).flatMap((mutant) => mutant.patches);
  expect(() => installProduct(world.folder, patches)).not.toThrow();
});

test('the checker imports nothing from outside its folder', () => {
  const folder = new URL('checker/', import.meta.url);
  const source = readdirSync(folder).map((name) => readFileSync(new URL(name, folder), 'utf8'));
  const imported = source.join('\n').match(/(?<=from ')[^']+/g);
  expect(imported.filter((path) => !/^\.\/\w+\.js$/.test(path))).toEqual([]);
});
