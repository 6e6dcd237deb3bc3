import { asAscii, encodableText, isUtf8 } from '../../adapters/postgres/encoding.js';
import type { Postgres } from '../../adapters/postgres/postgres.js';
import type { Session } from '../../adapters/postgres/session.js';
import { BATCH_BYTES } from '../../adapters/postgres/sql.js';
import type { App } from '../../define/app.js';
import { commandOf, inInput } from '../../define/schedule.js';
import { chunks } from '../../flow/lists.js';
import { OncewardError } from '../../request/errors.js';
import { fingerprintOf } from '../../request/fingerprint.js';
import { lineOf } from '../../request/identity.js';
import { describeError, type Logger } from '../../request/log.js';
import type { NewRequest } from '../../request/stored.js';
import { entityText } from '../../request/stored.js';
import { tickId } from '../../request/tick-id.js';
import type { Meter } from '../../telemetry/meter.js';
import { insertRequests } from '../record-sql.js';
import { BY_SWEEPER } from '../route.js';
import { toNewRequest } from '../submission.js';
import { type DueTicks, dueTicks } from './due-ticks.js';
import { lockDue, type Move, moveSchedules, type StoredSchedule } from './ticks-sql.js';

const BATCH = 500;
const MAX_TICKS = 2000;
// Working out missed ticks holds the event loop, so a batch ends early once that has taken this long.
const PLANNING_MS = 50;
const RETRY = { leastMs: 5000, mostMs: 600_000 };
const VALIDATE_MS = 5000;

/** Makes the request for a schedule's tick at a time. */
type TickMaker = (time: number) => NewRequest;
type Checked = { kind: 'sound'; tickAt: TickMaker } | { kind: 'broken'; error: unknown };

interface Batch {
  requests: NewRequest[];
  moves: Move[];
  /** What to log once the batch has committed. */
  notes: { message: string; schedule: StoredSchedule; error?: string }[];
}

export function overlaps({ overlap, lastStatus }: StoredSchedule): boolean {
  return overlap === 'skip' && (lastStatus === 'queued' || lastStatus === 'running');
}

/** Records ticks and moves their schedules on in one transaction, so a crash does both or neither. */
export class TickRecorder {
  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly meter: Meter,
    private readonly log: Logger,
    private readonly requestDue: (inMs: number) => void,
  ) {}

  /** Deals with one batch of the schedules that are due at `now`, and tells whether there were any. */
  async recordDue(keys: string[], now: number): Promise<boolean> {
    let created = 0;
    const { moves, notes } = await this.postgres.transaction({ timeoutMs: VALIDATE_MS }, async (session) => {
      await session.confirm();
      const batch = await this.plan(session, await lockDue(session, this.app.name, keys, now, BATCH), now);
      for (const chunk of chunks(batch.requests, BATCH_BYTES, ({ input }) => input.length)) {
        created += (await insertRequests(session, this.app.name, chunk)).filter(Boolean).length;
      }
      if (batch.moves.length > 0) await moveSchedules(session, this.app.name, batch.moves);
      return batch;
    });
    if (created > 0) this.announce(created);
    // A batch logs one line for each kind of note, since an outage may concern every schedule.
    for (const message of new Set(notes.map((note) => note.message))) {
      const same = notes.filter((note) => note.message === message);
      const { schedule, error } = same[0] as Batch['notes'][number];
      const fields = { schedule: schedule.name, scope: schedule.scope, schedules: same.length, error };
      this.log[error ? 'error' : 'warn'](fields, message);
    }
    return moves.length > 0;
  }

  /** Is called after the commit of new ticks. They are due at once, so any worker's sweeper finds them. */
  announce(count: number): void {
    this.meter.accepted(count);
    this.requestDue(0);
  }

  /** Validates the input again, since it may have been stored by a release with another schema. */
  async tickMaker(schedule: StoredSchedule): Promise<TickMaker> {
    const { name, scope, command, input } = schedule;
    commandOf(this.app, schedule);
    const submission = {
      scope,
      requestId: '',
      command,
      input,
      fingerprint: fingerprintOf(command, input),
      runAt: undefined,
      trace: undefined,
    };
    const template = await toNewRequest(this.app, submission, BY_SWEEPER.dueInMs).catch((error: unknown) => {
      throw inInput(error);
    });
    return (time) => {
      const requestId = tickId(name, new Date(time));
      return { ...template, requestId, line: lineOf(this.app.name, { scope, requestId }, template.entity) };
    };
  }

  private async plan(session: Session, due: StoredSchedule[], now: number): Promise<Batch> {
    const checks = await Promise.all(
      due.map((schedule) =>
        this.tickMaker(schedule).then(
          (tickAt): Checked => ({ kind: 'sound', tickAt }),
          (error: unknown): Checked => ({ kind: 'broken', error }),
        ),
      ),
    );
    const batch: Batch = { requests: [], moves: [], notes: [] };
    const byTiming = new Map<string, DueTicks>();
    const deadline = performance.now() + PLANNING_MS;
    for (const [index, schedule] of due.entries()) {
      const { name, scope, cron, timeZone, missed, overlap } = schedule;
      const checked = checks[index] as Checked;
      let ticks: DueTicks;
      let requests: NewRequest[];
      try {
        if (checked.kind === 'broken') throw checked.error;
        const timing = [cron, timeZone, missed, overlap, schedule.nextAt].join('\n');
        ticks = byTiming.get(timing) ?? dueTicks(schedule, now);
        byTiming.set(timing, ticks);
        requests = overlaps(schedule) ? [] : ticks.times.map(checked.tickAt);
        await this.requireStorable(session, entityText(requests[0]?.entity ?? null));
      } catch (error) {
        this.putOff(batch, schedule, error, now);
        continue;
      }
      const lastAt = requests.length > 0 ? ticks.times.at(-1) : undefined;
      batch.requests.push(...requests);
      batch.moves.push({ name, scope, nextAt: ticks.nextAt, dueAt: ticks.nextAt, lastAt });
      if (overlaps(schedule)) batch.notes.push({ message: 'tick left out; the last is still under way', schedule });
      else if (ticks.leftOut) batch.notes.push({ message: 'missed ticks left out', schedule });
      if (batch.requests.length >= MAX_TICKS || performance.now() > deadline) break;
    }
    return batch;
  }

  /** One entity that the database cannot store would fail the insert of the whole batch. */
  private async requireStorable(session: Session, entity: string | null): Promise<void> {
    if (entity === null || asAscii(entity) === entity || (await isUtf8(this.postgres, session))) return;
    if ((await encodableText(session, entity)) === entity) return;
    throw new OncewardError('INVALID_INPUT', "The entity holds a character that the database's encoding cannot store.");
  }

  /** The schedule keeps its next tick, so `missed` decides what runs once it is mended. The pause grows with its delay. */
  private putOff(batch: Batch, schedule: StoredSchedule, error: unknown, now: number): void {
    const { name, scope, nextAt } = schedule;
    // The text of an exception may hold the input, so it goes to the log alone.
    const problem =
      error instanceof OncewardError
        ? asAscii(error.message).replaceAll('\0', '')
        : "The command's schema or entity function threw on the input.";
    const dueAt = now + Math.min(RETRY.mostMs, Math.max(RETRY.leastMs, now - nextAt));
    batch.moves.push({ name, scope, nextAt, dueAt, problem });
    batch.notes.push({ message: 'schedule cannot fire; trying again', schedule, error: describeError(error) });
  }
}
