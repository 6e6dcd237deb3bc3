import { isUnencodable } from '../../adapters/postgres/encoding.js';
import type { Postgres } from '../../adapters/postgres/postgres.js';
import type { App } from '../../define/app.js';
import { asSetupError, digestOf, type Schedule } from '../../define/schedule.js';
import type { Clock } from '../../flow/clock.js';
import { pause } from '../../flow/deadline.js';
import { Wakeup } from '../../flow/wakeup.js';
import { SetupError } from '../../request/errors.js';
import type { Logger } from '../../request/log.js';
import type { Streaks } from '../../telemetry/failure-streak.js';
import type { TickRecorder } from './recorder.js';
import { deleteRetired, readDigests } from './schedules-sql.js';
import type { ScheduleStore } from './store.js';
import { readNextDue } from './ticks-sql.js';

const POLL_MS = 1000;
const POLL_WITH_NONE_MS = 5000;
const LOCKED_MS = 100;
const DEFINE_MS = 5000;
const RETIRE_MS = 600_000;

/** A worker's loop over the schedules that it can fire: those that its app defines, and those put for its commands. */
export class Ticker {
  private readonly wakeup = new Wakeup();
  private readonly defined: Map<string, Schedule>;
  private readonly keys: string[];

  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly store: ScheduleStore,
    private readonly recorder: TickRecorder,
    private readonly clock: Clock,
    private readonly streaks: Streaks,
    private readonly log: Logger,
  ) {
    this.defined = new Map(app.schedules.map((schedule) => [digestOf(schedule), schedule]));
    this.keys = [...this.defined.keys(), ...app.commands.keys()];
  }

  /** Has it look at once, for a schedule that this process has put. */
  readonly lookNow = this.wakeup.notify;

  /** Refuses what `defineSchedule` could not check, and stores the app's schedules. */
  async prepare(): Promise<void> {
    for (const schedule of this.defined.values()) {
      await this.store.checkInput(schedule).catch((error: unknown) => {
        throw asSetupError(schedule.name, error);
      });
    }
    await this.define();
  }

  async run(stopping: AbortSignal): Promise<void> {
    stopping.addEventListener('abort', this.wakeup.notify);
    const streak = this.streaks.open({
      loop: 'schedules',
      warning: 'cannot fire schedules; trying again',
      pause: { baseMs: 250, maxMs: 4000 },
      unreadyAfter: 3,
    });
    let [defineAt, retireAt] = [performance.now() + DEFINE_MS, 0];
    while (!stopping.aborted) {
      try {
        const waitMs = await this.look();
        if (performance.now() >= defineAt) {
          await this.define();
          defineAt = performance.now() + DEFINE_MS;
        }
        if (performance.now() >= retireAt) {
          await this.retire();
          retireAt = performance.now() + RETIRE_MS;
        }
        streak.succeeded();
        if (waitMs > 0) await this.wakeup.wait(waitMs);
      } catch (error) {
        await pause(streak.failed(error), stopping);
      }
    }
  }

  /** Records all ticks that are due at `time`. The testing kit calls this in place of `run`. */
  async fireAt(time: number): Promise<boolean> {
    let any = false;
    while (await this.recorder.recordDue(this.keys, time)) any = true;
    return any;
  }

  /** Records one batch if any schedule is due, and gives the time until the next look. */
  private async look(): Promise<number> {
    const { databaseMs, dueAt } = await readNextDue(this.postgres, this.app.name, this.keys);
    if (dueAt === null) return POLL_WITH_NONE_MS;
    const now = this.clock.toDate(databaseMs).getTime();
    if (dueAt > now) return Math.min(POLL_MS, dueAt - now + 1);
    return (await this.recorder.recordDue(this.keys, now)) ? 0 : LOCKED_MS;
  }

  /** Stores each of the app's definitions that is not in force, unless a live worker has the one that is. */
  private async define(): Promise<void> {
    if (this.defined.size === 0) return;
    const stored = await readDigests(this.postgres, this.app.name);
    for (const [digest, schedule] of this.defined) {
      if (stored.has(digest)) continue;
      const { name, scope } = schedule;
      const row = await this.store.write(this.postgres, schedule, digest).catch((error: unknown) => {
        if (!isUnencodable(error)) throw error;
        throw new SetupError(`The schedule ${name} holds a character that the database's encoding cannot store.`);
      });
      if (!row) continue;
      this.log.info({ schedule: name, scope, next: new Date(row.nextAt).toISOString() }, 'schedule defined');
      this.lookNow();
    }
  }

  private async retire(): Promise<void> {
    for (const { name, scope } of await deleteRetired(this.postgres, this.app.name)) {
      this.log.info({ schedule: name, scope }, 'schedule removed; no worker has defined it for an hour');
    }
  }
}
