import { groupBy, type Report, type Ticking } from './evidence.js';

/** Each time that the schedule names took effect once, and not before it had come. No other time did. */
export function checkTicks({ everyMs, fromMs, untilMs, ticks }: Ticking, report: Report): void {
  const byTime = groupBy(ticks, ({ forMs }) => String(forMs));
  for (let forMs = Math.ceil(fromMs / everyMs) * everyMs; forMs <= untilMs; forMs += everyMs) {
    if (!byTime.has(String(forMs))) report('tick-lost', String(forMs), 'never took effect');
  }
  for (const [time, { length }] of byTime) if (length > 1) report('tick-doubled', time, `took effect ${length} times`);
  for (const { forMs, atMs } of ticks) {
    if (forMs % everyMs !== 0) report('tick-unwanted', String(forMs), 'is no time of the schedule');
    else if (atMs < forMs) report('tick-unwanted', String(forMs), `took effect ${forMs - atMs} ms early`);
  }
}
