import { expect, test } from '../support/index.js';
import { lackingKafka } from '../support/kafka/jars.js';
import { runCampaign } from './campaign.js';
import { MUTANTS } from './mutants.js';
import { SHORT_PATHS } from './paths.js';
import { installProduct } from './subject/product.js';

test('a short campaign ends with no violation', { timeout: 400_000 }, async ({ skip }) => {
  if (lackingKafka()) skip(lackingKafka());
  const only = [
    ...['worker-killed', 'worker-frozen', 'redis-flushed', 'postgres-crashed', 'commit-reply-lost'],
    ...['connections-half-open', 'provider-fails-after'],
  ];
  const tally = await runCampaign({ seed: 1, requests: 3000, faults: only.length, only, bundled: true });
  expect(tally.violations).toEqual([]);
  expect(tally.of('requests')).toBeGreaterThanOrEqual(3000);
  expect(tally.of('careless handlers')).toBeGreaterThan(0);
  expect(tally.of('stale decisions refused')).toBeGreaterThan(0);
  const used = ['handler.joined succeeded', 'guard.route succeeded', 'draft cancelled', 'bulk.redriven succeeded'];
  for (const name of [...used, 'requests followed', 'effects under the hook'])
    expect(tally.of(name), name).toBeGreaterThan(0);
  expect(tally.of('ticks')).toBeGreaterThan(0);
  // Which of its limits a throttle meets first depends on the machine's speed.
  expect(tally.of('at the rate') + tally.of('at the concurrency')).toBeGreaterThan(0);
  for (const path of SHORT_PATHS) expect(tally.of(path), path).toBeGreaterThan(0);
  for (const winner of ['time', 'signal', 'children', 'cancel'])
    expect(tally.of(`ended by ${winner}`), winner).toBeGreaterThan(0);
  expect([tally.of('worker-killed'), tally.of('postgres-crashed')]).toEqual([1, 1]);
});

test("every mutant's patch still fits the product", ({ world }) => {
  const patches = Object.values(MUTANTS).flatMap((mutant) => mutant.patches);
  expect(() => installProduct(world.folder, patches)).not.toThrow();
});
