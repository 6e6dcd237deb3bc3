import { Calendar } from '../../define/calendar.js';
import type { Schedule } from '../../define/schedule.js';

/** With `missed: 'all'`, only this many of the latest ticks are made up for. */
export const MOST_MISSED = 100;
/** With `missed: 'skip'`, a tick that is later than this is left out. */
export const LATE_MS = 60_000;

export interface Timing extends Pick<Schedule, 'cron' | 'timeZone' | 'missed' | 'overlap'> {
  nextAt: number;
}

export interface DueTicks {
  /** The ticks to record, oldest first. */
  times: number[];
  /** Whether `missed` left any out. */
  leftOut: boolean;
  nextAt: number;
}

/** Decides which ticks of a schedule that is due are recorded at `now`, and where the schedule goes on. */
export function dueTicks(timing: Timing, now: number): DueTicks {
  const { missed, overlap, nextAt } = timing;
  const calendar = new Calendar(timing);
  // Ticks that are recorded together would overlap each other.
  const most = missed === 'all' && overlap === 'allow' ? MOST_MISSED : 1;
  const times = calendar.latest(nextAt, now, most).filter((time) => missed !== 'skip' || now - time <= LATE_MS);
  return { times, leftOut: times[0] !== nextAt, nextAt: calendar.after(now) };
}
