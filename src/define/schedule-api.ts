import type { RequestRecord, Status } from '../request/record.js';
import type { OuterTransaction } from './database.js';
import type { Command } from './definition.js';
import type { Page, PageOptions } from './pages.js';
import type { Schedule, ScheduleOptions } from './schedule.js';

/** A schedule as the database has it. */
export interface ScheduleRecord extends Omit<Schedule, 'input'> {
  input: unknown;
  /** Whether it is `defined` in the app's code, or was `put`. */
  origin: 'defined' | 'put';
  /** The last tick that was recorded. Its `status` is null once its result is no longer kept. */
  lastTick: { requestId: string; scheduledFor: Date; status: Status | null } | null;
  /** The time of the next tick. It lies in the past while that tick cannot be recorded. */
  nextTickAt: Date;
  /** What keeps it from firing, in words for an operator. */
  problem: string | null;
}

export interface ScheduleFilter extends PageOptions {
  /** Only schedules of this scope. Default: those of every scope. */
  scope?: string | undefined;
  name?: string | undefined;
}

interface InTransaction {
  /** Makes the change in this transaction, so that it holds only if the transaction commits. */
  tx?: OuterTransaction | undefined;
}

/** Schedules that are made while the app runs, such as one for each tenant. */
export interface Schedules {
  /** Creates a schedule, or replaces the one that has this name in this scope. It is safe to repeat. */
  put<Of extends Command>(schedule: ScheduleOptions<Of>, options?: InTransaction): Promise<ScheduleRecord>;
  put(
    schedule: Omit<ScheduleOptions, 'command'> & { command: string },
    options?: InTransaction,
  ): Promise<ScheduleRecord>;
  /** Tells whether there was such a schedule. Ticks that are already recorded still run. */
  remove(name: string, options?: InTransaction & { scope?: string | undefined }): Promise<boolean>;
  /** Lists the schedules that were put and those that are defined, newest first. */
  list(options?: ScheduleFilter): Promise<Page<ScheduleRecord>>;
}

export interface AdminSchedules {
  /** Lists schedules as `once.schedules.list` does, without the fields that their commands hide. */
  list(options?: ScheduleFilter): Promise<Page<ScheduleRecord>>;
  /** Records one more tick, whose `scheduledFor` is the present. The next regular tick stays where it is. */
  fire(
    name: string,
    options?: { scope?: string | undefined; actor?: string | undefined; note?: string | undefined },
  ): Promise<RequestRecord>;
}
