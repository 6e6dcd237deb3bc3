// One worker of several.
import type { Once } from 'onceward';
import { openPool } from '../../test/support/postgres.js';
import { connectWaiter, type Fleet } from '../contestants/fleet.js';
import { machineMs } from '../contestants/throttled.js';

let once: Once;

export async function work(fleet: Fleet, notesStarts: boolean): Promise<number> {
  const outside = openPool(fleet.databaseUrl, 2, { allowExitOnIdle: true });
  const note = (requestId: string): Promise<unknown> =>
    outside.query('insert into starts values ($1, $2, $3)', [requestId, process.pid, machineMs()]);
  once = await connectWaiter(fleet, notesStarts ? note : undefined);
  await once.work({ drainMs: 1000 });
  return process.pid;
}

export async function close(): Promise<void> {
  await once.close();
}
