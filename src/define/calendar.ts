import { Cron } from 'croner';
import { invalidInput } from '../request/errors.js';
import { TimeZone } from './time-zone.js';

const MAX_CRON_LENGTH = 500;
const MAX_CACHED = 1000;
// An expression has no year, so one that fires after this day fires for ever. The process's clock is not asked.
const ANY_DAY = Date.UTC(2000, 0, 1);

const patterns = new Map<string, Cron>();
const zones = new Map<string, TimeZone>();

/**
 * The times at which a cron expression fires in a time zone, in milliseconds. croner only matches local times here.
 * Given a zone, it fires an expression with a wildcard hour in both passes of an hour that is repeated.
 */
export class Calendar {
  private readonly pattern: Cron;
  private readonly zone: TimeZone;

  /** Throws a refusal that names the field at fault. */
  constructor({ cron, timeZone }: { cron: string; timeZone: string }) {
    this.pattern = cached(patterns, cron, readPattern);
    this.zone = cached(zones, timeZone, readZone);
  }

  /** The first tick that is later than `instant`. */
  after(instant: number): number {
    for (let local = this.zone.toLocal(instant); ; ) {
      local = (this.pattern.nextRun(new Date(local)) as Date).getTime();
      const tick = this.zone.toInstant(local);
      if (tick > instant) return tick;
    }
  }

  /** The last `most` ticks from `first`, which is a tick, up to and including `end`. It does not visit all the others. */
  latest(first: number, end: number, most: number): number[] {
    const from = (tick: number): number[] => {
      const ticks: number[] = [];
      for (; tick <= end && ticks.length <= most; tick = this.after(tick)) ticks.push(tick);
      return ticks;
    };
    let ticks = from(first);
    for (let [early, late] = [first - 1, end]; ticks.length !== most && (ticks.length > most || late < end); ) {
      const middle = Math.floor((early + late) / 2);
      ticks = from(this.after(middle));
      if (ticks.length > most) early = middle;
      else late = middle;
    }
    return ticks;
  }
}

function cached<Value>(cache: Map<string, Value>, key: string, make: (key: string) => Value): Value {
  const value = cache.get(key) ?? make(key);
  if (cache.size >= MAX_CACHED) cache.clear();
  cache.set(key, value);
  return value;
}

function readPattern(cron: string): Cron {
  const refuse = (message: string): never => {
    throw invalidInput([{ field: 'cron', message }]);
  };
  if (typeof cron !== 'string' || cron.length > MAX_CRON_LENGTH) {
    refuse(`must be a string of at most ${MAX_CRON_LENGTH} characters`);
  }
  const shown = JSON.stringify(cron);
  // croner would also take a seventh field for the year, and would read text with a colon as one date.
  if (!/^[\w*?,/#+-]+([ \t]+[\w*?,/#+-]+){4,5}$/.test(cron.trim())) {
    refuse(`${shown} must have five fields, or six with the seconds first, such as "0 2 * * *"`);
  }
  let pattern: Cron;
  try {
    pattern = new Cron(cron.trim(), { utcOffset: 0 });
  } catch (error) {
    return refuse(`${shown} cannot be read (${(error as Error).message.replace(/^CronPattern: /, '')})`);
  }
  return pattern.nextRun(new Date(ANY_DAY)) ? pattern : refuse(`${shown} never fires`);
}

function readZone(name: string): TimeZone {
  try {
    // Node 22 takes an offset such as +01:00 for a zone and Node 20 does not, and one fleet may have both.
    if (typeof name === 'string' && /^[A-Za-z]/.test(name)) return new TimeZone(name);
  } catch {
    // The refusal below says more than Intl's error does.
  }
  const message = `${JSON.stringify(String(name).slice(0, 100))} is not a known time zone, such as "Europe/Berlin"`;
  throw invalidInput([{ field: 'timeZone', message }]);
}
