import type { Postgres } from '../adapters/postgres/postgres.js';
import type { Precondition, Signature, Skipped } from '../define/admin.js';
import type { App } from '../define/app.js';
import type { SinkState } from '../define/overview.js';
import { OncewardError } from '../request/errors.js';
import { storableText } from '../request/log.js';
import { noteAction } from './history-sql.js';
import { requireRevision } from './revision.js';
import { dropFailingEvent, readSinkStates } from './sinks-sql.js';

function declaredBy({ sinks }: App): string[] {
  return sinks.map(({ name }) => name);
}

export async function listSinks(app: App, postgres: Postgres): Promise<SinkState[]> {
  const idle = app.sinks.map(
    ({ name }): SinkState => ({ name, waiting: 0, oldestAt: null, failing: [], failingCount: 0, orphaned: false }),
  );
  const states = [...idle, ...(await readSinkStates(postgres, app.name, declaredBy(app)))];
  return [...new Map(states.map((state) => [state.name, state])).values()];
}

export function skipEvent(
  app: App,
  postgres: Postgres,
  sink: string,
  eventId: string,
  options: Signature & Precondition,
): Promise<Skipped> {
  return postgres.transaction({}, async (session) => {
    await session.confirm();
    const event = { sink: storableText(sink), eventId: storableText(eventId) };
    const dropped = await dropFailingEvent(session, app.name, declaredBy(app), event);
    if (!dropped) {
      const why = 'This sink has no failing event with this id. It may have been delivered or skipped meanwhile.';
      throw new OncewardError('NOT_APPLICABLE', why);
    }
    const { seq, mayArrive } = dropped;
    await requireRevision(session, seq, options.ifRevision);
    await noteAction(session, [seq], 'event_skipped', options, `${sink}: ${eventId}`);
    return { mayArrive };
  });
}
