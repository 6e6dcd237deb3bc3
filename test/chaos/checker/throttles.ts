import { type Freeze, groupBy, type Limit, type Report, type Run, type Throttling } from './evidence.js';

/** How often the throttles were at their limits. */
export interface Use {
  /** The starts that were the last which the rate allowed, and those that were the last which the concurrency allowed. */
  atRate: number;
  atConcurrency: number;
}

/** No span holds more starts than the rate allows, wherever it begins, and no start finds the concurrency used up. */
export function checkThrottles({ limits, runs, freezes, keptMs }: Throttling, report: Report): Use {
  const excused = new Set(freezes.flatMap((freeze) => caughtBy(freeze, runs)));
  const use = { atRate: 0, atConcurrency: 0 };
  for (const [name, { rate, concurrency, perScope }] of Object.entries<Limit>(limits)) {
    const own = runs.filter((run) => run.throttle === name && !excused.has(run)).sort((a, b) => a.startMs - b.startMs);
    for (const [part, started] of groupBy(own, ({ scope }) => (perScope ? `${name} of ${scope}` : name))) {
      let inSpan: Run[] = [];
      let running: Run[] = [];
      for (const run of started) {
        const { startMs } = run;
        inSpan = [...inSpan.filter((other) => startMs - other.startMs < rate.perMs), run];
        running = [...running.filter((other) => Math.min(other.endMs, other.startMs + keptMs) > startMs), run];
        if (inSpan.length > rate.count) report('over-rate', part, `these began in one span: ${describe(inSpan)}`);
        if (running.length > concurrency) report('over-concurrency', part, `these ran at once: ${describe(running)}`);
        if (inSpan.length === rate.count) use.atRate++;
        if (running.length === concurrency) use.atConcurrency++;
      }
    }
  }
  return use;
}

/**
 * The runs that a freeze may have caught between their last check and their start. A process runs one thing at a time,
 * so of those that it began after it was woken, only the first can have been checked before.
 */
function caughtBy({ pid, fromMs, untilMs }: Freeze, runs: Run[]): Run[] {
  const later = runs.filter((run) => run.pid === pid && run.startMs >= fromMs).sort((a, b) => a.startMs - b.startMs);
  const woken = later.findIndex(({ startMs }) => startMs >= untilMs);
  return woken < 0 ? later : later.slice(0, woken + 1);
}

function describe(runs: Run[]): string {
  return runs.map(({ pid, startMs, endMs }) => `${startMs.toFixed(1)} to ${endMs.toFixed(1)} in ${pid}`).join(', ');
}
