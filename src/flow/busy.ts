import { performance } from 'node:perf_hooks';

const WINDOW_MS = 100;
const BUSY = 0.8;

let since = performance.eventLoopUtilization();
let wasBusy = false;

/** Whether the event loop has lately had next to no rest. Work then waits for the CPU, and larger batches cost no time. */
export function isProcessBusy(): boolean {
  const now = performance.eventLoopUtilization();
  const { idle, active, utilization } = performance.eventLoopUtilization(now, since);
  if (idle + active >= WINDOW_MS) [since, wasBusy] = [now, utilization > BUSY];
  return wasBusy;
}
