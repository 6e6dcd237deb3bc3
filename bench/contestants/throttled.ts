// A workflow whose call is throttled, and a handler that runs beside it.
import { setTimeout as sleep } from 'node:timers/promises';
import { defineCommand, defineThrottle, defineWorkflow, type Once } from 'onceward';
import { z } from 'zod';
import type { Servers } from '../harness/suite.js';
import { connectTo } from './onceward.js';

export const LIMIT = 200;
export const THROTTLE = 'provider';
export const [CHARGE, OTHER] = ['charge', 'other'];

/** What happened in one process, by `machineMs`. */
export interface Moments {
  sends: { requestId: string; at: number }[];
  others: number[];
}

/** A clock that all processes of one machine share. */
export function machineMs(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

export function connectThrottled(servers: Servers, moments: Moments): Promise<Once> {
  const throttle = defineThrottle({ name: THROTTLE, rate: { count: LIMIT, perMs: 1000 } });
  const charge = defineWorkflow({
    name: CHARGE,
    input: z.null(),
    handle: ({ requestId, step }) =>
      step.call('charge', {
        throttle,
        request: null,
        send: async () => moments.sends.push({ requestId, at: machineMs() }),
      }),
  });
  const other = defineCommand({
    name: OTHER,
    input: z.null(),
    concurrency: 2,
    async handle() {
      await sleep(100);
      return moments.others.push(machineMs());
    },
  });
  return connectTo(servers, { commands: [charge, other], throttles: [throttle] });
}
