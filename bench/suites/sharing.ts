// A small tenant behind a large one's backlog, and a throttle that four workers share.
import { setTimeout as sleep } from 'node:timers/promises';
import { defineCommand } from 'onceward';
import { z } from 'zod';
import { openPool } from '../../test/support/postgres.js';
import { connectTo } from '../contestants/onceward.js';
import { CHARGE, connectThrottled, LIMIT, machineMs, OTHER, THROTTLE } from '../contestants/throttled.js';
import { startHelper } from '../harness/helper.js';
import { percentile, secondsSince, sendAtRate } from '../harness/pace.js';
import type { Figures, Stage, Suite, Trial } from '../harness/suite.js';
import { cloneQueued, countPending } from '../onceward-schema.js';

const WORKERS = 4;
const WARM_UP_MS = 4000;
const [USED, BUSIEST, OTHERS] = ['% of the limit used', 'Most sends in one second', 'Other commands/s'];

async function behindLargeTenant(stage: Stage): Promise<Figures> {
  let ranForLarge = 0;
  const work = defineCommand({
    name: 'work',
    input: z.null(),
    async handle({ scope }) {
      await sleep(20);
      if (scope === 'large') ranForLarge++;
      return null;
    },
  });
  const once = await connectTo(stage, { commands: [work] });
  const pool = openPool(stage.databaseUrl);
  await once.submit(work, null, { requestId: 'large', scope: 'large' });
  await cloneQueued(pool, 'large', Math.ceil(1_000_000 * stage.scale));
  await once.work();
  await sleep(WARM_UP_MS * Math.min(stage.scale, 1));

  const ids = Array.from({ length: Math.ceil(500 * stage.scale) }, (_, index) => `small-${index}`);
  const times: number[] = [];
  const [ranBefore, startedAt] = [ranForLarge, performance.now()];
  await sendAtRate(ids, 20, async (requestId, dueAt) => {
    const { status } = await once.submit(work, null, { requestId, scope: 'small', waitMs: 60_000 });
    if (status !== 'succeeded') throw new Error(`A request of the small tenant is still ${status} after a minute.`);
    times.push(performance.now() - dueAt);
  });
  const largeRate = (ranForLarge - ranBefore) / secondsSince(startedAt);
  await once.close();
  const left = await countPending(pool, work.name);
  await pool.end();
  return {
    'p50 ms': percentile(times, 0.5),
    'p99 ms': percentile(times, 0.99),
    "The large tenant's commands/s": largeRate,
    'Its requests left': left,
  };
}

/** The most moments that any span of a second holds, wherever it begins. */
function busiestSecond(moments: number[]): number {
  const sorted = moments.toSorted((a, b) => a - b);
  let first = 0;
  let most = 0;
  for (const [last, at] of sorted.entries()) {
    while (at - (sorted[first] as number) >= 1000) first++;
    most = Math.max(most, last - first + 1);
  }
  return most;
}

function onFourWorkers(waiting: number): Trial {
  async function run(stage: Stage): Promise<Figures> {
    // Whole seconds, since a throttle may give all of a second's turns at once.
    const seconds = Math.ceil(20 * stage.scale);
    const once = await connectThrottled(stage, { sends: [], others: [] });
    const pool = openPool(stage.databaseUrl);
    await once.submit(OTHER, null, { requestId: OTHER });
    await cloneQueued(pool, OTHER, 100 * (seconds + 30));
    if (waiting > 0) {
      await once.submit(CHARGE, null, { requestId: CHARGE });
      await cloneQueued(pool, CHARGE, Math.ceil(waiting * stage.scale), THROTTLE);
    }
    await once.close();

    const workers = Array.from({ length: WORKERS }, () => startHelper('throttled'));
    await Promise.all(workers.map((worker) => worker.call('work', stage)));
    await sleep(WARM_UP_MS);
    const from = machineMs();
    await sleep(1000 * seconds);
    const moments = await Promise.all(workers.map((worker) => worker.call('close')));
    const left = await countPending(pool, CHARGE);
    await Promise.all([pool.end(), ...workers.map((worker) => worker.end())]);

    const rateOf = (all: number[]): number =>
      all.filter((at) => at >= from && at < from + 1000 * seconds).length / seconds;
    const others = { [OTHERS]: rateOf(moments.flatMap((own) => own.others)) };
    if (waiting === 0) return others;
    const sends = moments.flatMap((own) => own.sends);
    const repeats = sends.length - new Set(sends.map(({ requestId }) => requestId)).size;
    if (repeats > 0) throw new Error(`A call was sent again, ${repeats} times.`);
    if (left === 0) throw new Error('The throttled requests ran out. Use a larger --scale.');
    const times = sends.map(({ at }) => at);
    return { [USED]: (100 * rateOf(times)) / LIMIT, [BUSIEST]: busiestSecond(times), ...others };
  }
  return { run, long: true };
}

export const smallTenant: Suite = {
  name: 'small-tenant',
  contestants: { 'behind-1m': { run: behindLargeTenant, long: true } },
  targets: [{ of: ['behind-1m', 'p99 ms'], atMost: 250 }],
};

export const throttle: Suite = {
  name: 'throttle',
  contestants: { '100k-waiting': onFourWorkers(100_000), none: onFourWorkers(0) },
  targets: [
    { of: ['100k-waiting', USED], atLeast: 95 },
    { of: ['100k-waiting', BUSIEST], atMost: LIMIT },
    { of: ['100k-waiting', OTHERS], over: ['none', OTHERS], atLeast: 0.9 },
  ],
};
