// One of several workers that share a throttle.
import type { Once } from 'onceward';
import { connectThrottled, type Moments } from '../contestants/throttled.js';
import type { Servers } from '../harness/suite.js';

const moments: Moments = { sends: [], others: [] };
let once: Once;

export async function work(servers: Servers): Promise<void> {
  once = await connectThrottled(servers, moments);
  await once.work();
}

export async function close(): Promise<Moments> {
  await once.close();
  return moments;
}
