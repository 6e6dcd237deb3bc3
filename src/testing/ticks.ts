import { storedMs } from '../accept/ticks/ticks-sql.js';
import { queryRows } from '../adapters/postgres/sql.js';
import type { Connection } from '../runtime/connect.js';
import type { TestEnvironment } from './environment.js';

// A schedule with a problem is tried again along with the others, but no time is skipped for its sake.
const NEXT_TICK = `select ${storedMs('min(due_at)')} as at from onceward.schedules where problem is null`;

/** Fires the ticks of one `advance`. Its end is fixed at the start, so the real time that passes adds no ticks. */
export class KitTicks {
  private readonly endAt: number;
  private firedUpTo: number;
  private stalled = false;

  constructor(
    private readonly environment: TestEnvironment,
    private readonly worker: Connection,
    spanMs: number,
  ) {
    this.firedUpTo = this.now();
    this.endAt = this.firedUpTo + spanMs;
  }

  /** The next tick of this `advance`, and the time to skip until it is due. */
  async next(): Promise<{ at: number; inMs: number } | undefined> {
    const [{ at: stored } = { at: null }] = await queryRows<{ at: number | null }>(
      this.environment.postgres,
      NEXT_TICK,
    );
    if (stored === null || this.stalled) return undefined;
    // Ticks from before the start are missed ones. Each later tick is fired as of its own time, so it is never missed.
    const at = Math.max(stored, this.firedUpTo);
    if (at > this.endAt) return undefined;
    return { at, inMs: Math.max(0, at - this.now()) };
  }

  async fire(at: number): Promise<void> {
    this.firedUpTo = at;
    // A row that this app cannot fire, which only a test's own SQL can make, would be due for ever.
    this.stalled = !(await this.worker.fireSchedulesAt(at));
  }

  private now(): number {
    return this.environment.time.clock.toDate(Date.now()).getTime();
  }
}
