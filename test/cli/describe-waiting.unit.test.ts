import { expect, test } from 'vitest';
import { whyWaiting } from '../../src/cli/operator/describe-waiting.js';

const head = { requestId: 'first', command: 'pay', status: 'queued' };
const throttled = { why: 'throttled', throttle: 'psp', until: null, heldBackBy: null };

test.each([
  ['an entity', 1000, (ahead) => ({ why: 'behind', head, ahead })],
  ['a scope', 1000, (ahead) => ({ why: 'ready', scopeTurn: { ahead } })],
  ['a throttle', 10_000, (ahead) => ({ ...throttled, ahead })],
])('a count of those ahead in %s is not given as exact once it has stopped', (_, most, waiting) => {
  expect(whyWaiting(waiting(most - 1))).toContain(`ahead of it: ${most - 1}.`);
  expect(whyWaiting(waiting(most))).toContain(`ahead of it: ${most} or more.`);
});
