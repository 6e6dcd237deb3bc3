import type { Queryable } from '../../adapters/postgres/driver.js';
import type { App } from '../../define/app.js';
import { Calendar } from '../../define/calendar.js';
import { validate } from '../../define/definition.js';
import type { Schedule } from '../../define/schedule.js';
import { commandOf, inInput, naming, readSchedule } from '../../define/schedule.js';
import type { Clock } from '../../flow/clock.js';
import { invalidInput, OncewardError } from '../../request/errors.js';
import { checkScope, isName, NAME_RULE } from '../../request/identity.js';
import type { ScheduleKey, ScheduleRow } from './schedules-sql.js';
import { deleteSchedule, readPosition, storeSchedule } from './schedules-sql.js';

/** Writes schedules. A definition that a live worker has is never replaced, so two releases cannot take turns at it. */
export class ScheduleStore {
  constructor(
    private readonly app: App,
    private readonly clock: Clock,
  ) {}

  /** Checks all that needs no database. */
  async check(options: Parameters<typeof readSchedule>[0]): Promise<Schedule> {
    try {
      const schedule = readSchedule(options);
      await this.checkInput(schedule);
      return schedule;
    } catch (error) {
      throw naming(options?.name, error);
    }
  }

  async checkInput(schedule: Schedule): Promise<void> {
    await validate(commandOf(this.app, schedule), schedule.input).catch((error: unknown) => {
      throw inInput(error);
    });
  }

  keyOf(name: unknown, scope: unknown): ScheduleKey {
    if (!isName(name)) throw invalidInput([{ field: 'name', message: `must be ${NAME_RULE}` }]);
    return { name, scope: checkScope(scope, this.app.requireScope) };
  }

  async put(on: Queryable, schedule: Schedule): Promise<ScheduleRow> {
    const row = this.defines(schedule) ? undefined : await this.write(on, schedule, null);
    if (!row) throw definedInCode(schedule);
    return row;
  }

  async remove(on: Queryable, key: ScheduleKey): Promise<boolean> {
    if (this.defines(key)) throw definedInCode(key);
    if (await deleteSchedule(on, this.app.name, key)) return true;
    if ((await readPosition(on, this.app.name, key)).held) throw definedInCode(key);
    return false;
  }

  /** Gives `undefined` while a live worker defines the stored schedule. */
  async write(on: Queryable, schedule: Schedule, digest: string | null): Promise<ScheduleRow | undefined> {
    const stored = await readPosition(on, this.app.name, schedule);
    if (stored.held) return undefined;
    const now = this.clock.toDate(stored.databaseMs).getTime();
    // If a tick is overdue, new times count from that tick, so that a change during an outage loses none that both have.
    const nextAt = new Calendar(schedule).after(stored.nextAt === null ? now : Math.min(now, stored.nextAt - 1));
    return storeSchedule(on, this.app.name, schedule, { digest, nextAt });
  }

  private defines({ name, scope }: ScheduleKey): boolean {
    return this.app.schedules.some((schedule) => schedule.name === name && schedule.scope === scope);
  }
}

function definedInCode({ name }: ScheduleKey): OncewardError {
  return new OncewardError('NOT_APPLICABLE', `The schedule ${name} is defined in the app's code. Change it there.`);
}
