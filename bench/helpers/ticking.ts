// A worker for the suite `schedules`, in a process of its own.
import type { Once } from 'onceward';
import { connectTicking } from '../contestants/ticking.js';
import { countRoundTrips } from '../harness/round-trips.js';
import type { Servers } from '../harness/suite.js';

let once: Once;
let counted: () => number;

export async function work(servers: Servers): Promise<void> {
  counted = countRoundTrips(servers.databaseUrl);
  once = await connectTicking(servers);
  await once.work();
}

export function roundTrips(): number {
  return counted();
}

export function close(): Promise<void> {
  return once.close();
}
