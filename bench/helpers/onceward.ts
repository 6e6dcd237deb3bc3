// A worker or an API in a process of its own, so that its memory and CPU are not mixed with its callers'.
import type { Once } from 'onceward';
import { handler, transition } from '../contestants/commands.js';
import { connectTo } from '../contestants/onceward.js';
import { connectWaiting } from '../contestants/waiting.js';
import { countRoundTrips } from '../harness/round-trips.js';
import type { Servers } from '../harness/suite.js';

let once: Once;
let worker: { stop(): Promise<void> } | undefined;
let roundTrips: () => number;

export async function connect(servers: Servers, kind: 'handler' | 'transition' = 'transition'): Promise<void> {
  roundTrips = countRoundTrips(servers.databaseUrl);
  once = await connectTo(servers, { commands: [{ handler, transition }[kind]] });
}

export async function connectWithWaits(servers: Servers): Promise<void> {
  roundTrips = countRoundTrips(servers.databaseUrl);
  once = await connectWaiting(servers);
}

export async function work(): Promise<void> {
  worker = await once.work();
}

export async function stopWorking(): Promise<void> {
  await worker?.stop();
}

export async function serve(): Promise<string> {
  return (await once.serve({ port: 0 })).url;
}

export function usage(): { cpuMs: number; megabytes: number; peakMegabytes: number; roundTrips: number } {
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
  return {
    cpuMs: (userCPUTime + systemCPUTime) / 1000,
    megabytes: process.memoryUsage.rss() / 1e6,
    peakMegabytes: (maxRSS * 1024) / 1e6,
    roundTrips: roundTrips(),
  };
}

export function close(): Promise<void> {
  return once.close();
}
