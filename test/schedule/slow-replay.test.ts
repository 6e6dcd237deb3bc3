import { setTimeout as sleep } from 'node:timers/promises';
import { defineApp, defineThrottle, defineWorkflow } from 'onceward';
import { z } from 'zod';
import { test, untilEqual } from '../support/index.js';

test('workflows whose replays outlast a turn all get through their throttle', async ({ world }) => {
  // An unused turn goes stale after a third of the lease.
  const leaseMs = 1200;
  const throttle = defineThrottle({ name: 'psp', concurrency: 1 });
  const pay = defineWorkflow({
    name: 'pay',
    input: z.null(),
    async handle({ step }) {
      await sleep(leaseMs * 0.75);
      await step.call('pay', { request: null, throttle, send: () => sleep(50) });
    },
  });
  const app = defineApp({ name: 'shop', throttles: [throttle], commands: [pay] });
  const once = await world.connect(app, { redis: null, leaseMs });
  await Promise.all([1, 2, 3, 4, 5].map((id) => once.submit(pay, null, { requestId: `r${id}` })));
  await once.work();

  await untilEqual(() => world.count(`onceward.finished where status = 'succeeded'`), 5, { timeoutMs: 20_000 });
});
