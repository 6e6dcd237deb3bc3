import { expect, test } from 'vitest';
import { Deaths, GRACE_MS } from '../../src/schedule/deaths.js';

const LEASE_MS = 15_000;
const alive = [{ holder: 'a', gone: false, beforeRestart: false }];
const gone = [{ holder: 'a', gone: true, beforeRestart: false }];
const goneWithRestart = [{ holder: 'a', gone: true, beforeRestart: true }];

/** The times of the looks at which a death is reported. */
function deathsAt(looks, afterOutage = false) {
  const deaths = new Deaths(LEASE_MS, afterOutage);
  return looks.flatMap((look, index) => (deaths.judge(look, index * GRACE_MS).died.length > 0 ? index : []));
}

test('a worker dies once, at the second look that misses it', () => {
  expect(deathsAt([alive, gone, gone, gone])).toEqual([2]);
  expect(deathsAt([alive, gone, alive, gone, alive])).toEqual([]);
  expect(deathsAt([alive, gone, gone, alive, gone, gone])).toEqual([2, 5]);
});

test('a worker that starts after a death notices it, unless Postgres was restarted since', () => {
  expect(deathsAt([gone, gone])).toEqual([1]);
  expect(deathsAt([goneWithRestart, goneWithRestart, goneWithRestart])).toEqual([]);
});

test('after an outage of its own, a worker judges only those that it has seen since', () => {
  expect(deathsAt([gone, gone, gone], true)).toEqual([]);
  expect(deathsAt([gone, alive, gone, gone], true)).toEqual([3]);
});

test('a worker that is back is no longer dead, and one that stays away is forgotten', () => {
  const deaths = new Deaths(LEASE_MS, false);
  deaths.judge(gone, 0);
  expect(deaths.judge(gone, GRACE_MS)).toEqual({ dead: ['a'], died: ['a'], expired: [] });
  expect(deaths.judge(gone, 3 * LEASE_MS)).toEqual({ dead: ['a'], died: [], expired: ['a'] });
  expect(deaths.judge(alive, 4 * LEASE_MS)).toEqual({ dead: [], died: [], expired: [] });
});
