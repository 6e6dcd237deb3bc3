import type { Once, SignalReceipt } from 'onceward';
import type { SignalRoute } from '../checker/evidence.js';
import { pool } from './pool.js';
import { relay, signalled } from './waiters.js';

export interface SignalCall {
  scope: string;
  id: string;
  /** The signal's value, and its id. */
  n: number;
  route: SignalRoute;
  /** Tells this sending from others of the same signal. */
  copy: number;
}

/** Gives the receipt once the signal has committed, or has been rolled back on purpose. */
export async function sendSignal(once: Once, call: SignalCall): Promise<SignalReceipt | undefined> {
  const { scope, id, n, route, copy } = call;
  const options = { requestId: id, scope, signalId: `${n}` };
  if (route === 'library') return once.sendSignal(signalled, 'go', { n }, options);
  if (route === 'handler') {
    const record = await once.submit(relay, { id, n }, { requestId: `${id}:relay:${copy}`, scope, waitMs: 2000 });
    return record.status === 'succeeded' ? record.result : undefined;
  }
  const tx = await pool.connect();
  try {
    await tx.query('begin');
    const receipt = await once.sendSignal(signalled, 'go', { n }, { ...options, tx });
    await tx.query(route === 'transaction' ? 'commit' : 'rollback');
    tx.release();
    return receipt;
  } catch (error) {
    tx.release(true);
    throw error;
  }
}
