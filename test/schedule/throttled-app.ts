import { defineApp, defineCommand, defineThrottle, defineWorkflow } from 'onceward';
import { z } from 'zod';

export const RATE = { count: 10, perMs: 300 };
const fast = defineThrottle({ name: 'fast', rate: RATE });
const narrow = defineThrottle({ name: 'narrow', concurrency: 2 });

/** Prints the moment of a start, for a test that watches several workers. */
const started = (what: string, id: string) => console.log(JSON.stringify({ msg: what, id, at: Date.now() }));

export default defineApp({
  name: 'throttled',
  throttles: [fast, narrow],
  commands: [
    defineCommand({
      name: 'handler',
      input: z.null(),
      throttle: fast,
      handle: ({ requestId }) => started('fast', requestId),
    }),
    defineWorkflow({
      name: 'call',
      input: z.null(),
      handle: ({ step, requestId }) =>
        step.call('pay', { throttle: fast, request: null, send: () => started('fast', requestId) }),
    }),
    defineWorkflow({
      name: 'hang',
      input: z.null(),
      handle: ({ step, requestId }) =>
        step.call('pay', {
          throttle: narrow,
          request: null,
          resendWithinMs: Number.POSITIVE_INFINITY,
          send: () => {
            started('narrow', requestId);
            return process.env.HANG ? new Promise(() => undefined) : null;
          },
        }),
    }),
  ],
});
