// A handler that waits, as one does for a provider, so that many workers fit on a few cores.
import { setTimeout as sleep } from 'node:timers/promises';
import { defineCommand, type Once } from 'onceward';
import { z } from 'zod';
import type { Servers } from '../harness/suite.js';
import { connectTo } from './onceward.js';

export const WAITER = 'waiter';
const WAIT_MS = 200;

export const TABLES =
  'create table effects (request_id text, pid int); create table starts (request_id text, pid int, at float8)';

export interface Fleet extends Servers {
  withoutRedis?: boolean;
}

/** `onStart` is told of each run, even of one that is rolled back. */
export function connectWaiter(fleet: Fleet, onStart?: (requestId: string) => Promise<unknown>): Promise<Once> {
  const waiter = defineCommand({
    name: WAITER,
    input: z.null(),
    async handle({ client, requestId }) {
      await onStart?.(requestId);
      await client.query('insert into effects values ($1, $2)', [requestId, process.pid]);
      await sleep(WAIT_MS);
    },
  });
  return connectTo(fleet, { commands: [waiter] }, fleet.withoutRedis ? { redis: null } : {});
}
