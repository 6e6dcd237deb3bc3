const DAY_MS = 86_400_000;
const OFFSET = /GMT(?:([+-])(\d\d):(\d\d)(?::(\d\d))?)?$/;

/** Converts between instants and local times. A local time is given as the milliseconds of the same reading in UTC. */
export class TimeZone {
  private readonly format: Intl.DateTimeFormat;

  /** Throws a `RangeError` if Node does not know the zone. */
  constructor(name: string) {
    this.format = new Intl.DateTimeFormat('en-US', { timeZone: name, timeZoneName: 'longOffset' });
  }

  toLocal(instant: number): number {
    return instant + this.offsetAt(instant);
  }

  /** The first instant at which the zone's clocks show this time or a later one. */
  toInstant(local: number): number {
    const [before, after] = [this.offsetAt(local - DAY_MS), this.offsetAt(local + DAY_MS)];
    if (before === after || this.offsetAt(local - before) === before) return local - before;
    if (this.offsetAt(local - after) === after) return local - after;
    // The clocks jump over this time, at an instant between these two.
    let [early, late] = [local - after, local - before];
    while (late - early > 1) {
      const middle = Math.floor((early + late) / 2);
      if (this.offsetAt(middle) === before) early = middle;
      else late = middle;
    }
    return late;
  }

  private offsetAt(instant: number): number {
    const [, sign, hours = 0, minutes = 0, seconds = 0] = OFFSET.exec(this.format.format(instant)) as RegExpExecArray;
    return (sign === '-' ? -1000 : 1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
  }
}
