import { type Check, fail } from '../../define/checks.js';
import { describeSkip } from '../../request/action-outcome.js';
import { SetupError } from '../../request/errors.js';
import { clip, formatTime, table } from '../terminal.js';
import { EXIT } from './exit.js';
import type { Session } from './session.js';

export async function purge({ call, report }: Session): Promise<number> {
  const purged = await call('purge');
  const { results, tombstones, quarantined } = purged;
  await report(purged, [
    `Purged results: ${results}, tombstones: ${tombstones}, quarantined messages: ${quarantined}.`,
  ]);
  return EXIT.ok;
}

export async function doctor({ call, report }: Session, { strict }: { strict?: true }): Promise<number> {
  const checks: Check[] = await call('doctor').catch((error: unknown) => {
    if (!(error instanceof SetupError)) throw error;
    return [fail('connection', 'Nothing could be checked.', error.message)];
  });
  const rows = checks.flatMap(({ name, status, detail, remedy }) => [
    [status, name, detail],
    ...(remedy === null ? [] : [['', '', `Remedy: ${remedy}`]]),
  ]);
  const healthy = checks.every(({ status }) => status === 'ok' || (status === 'warn' && !strict));
  await report({ healthy, checks }, table(rows));
  return healthy ? EXIT.ok : EXIT.refused;
}

export async function listSinks({ call, report }: Session): Promise<number> {
  const sinks = await call('sinks.list');
  const states = sinks.map(({ name, waiting, oldestAt }) => [name, waiting, oldestAt && formatTime(oldestAt)]);
  const failures = sinks.flatMap(({ name, failing }) =>
    failing.map(({ eventId, type, requestId, attempts, error }) => [
      name,
      eventId,
      type,
      requestId,
      attempts,
      clip(error, 100),
    ]),
  );
  await report(sinks, [
    ...(states.length > 0 ? table([['SINK', 'WAITING', 'OLDEST'], ...states]) : ['The app has no sinks.']),
    ...(failures.length > 0
      ? ['', ...table([['SINK', 'FAILING EVENT', 'TYPE', 'REQUEST', 'TRIES', 'ERROR'], ...failures])]
      : []),
    ...sinks.flatMap(({ name, orphaned, failing, failingCount }) => [
      ...(orphaned
        ? [`No worker has the sink ${name}, so nothing sends its events. Declare it again, or skip them.`]
        : []),
      ...(failingCount > failing.length
        ? [`These are the first ${failing.length} of ${failingCount} for ${name}.`]
        : []),
    ]),
  ]);
  return EXIT.ok;
}

export async function skipEvent(
  { call, report }: Session,
  sink: string,
  eventId: string,
  { note, ifRevision }: { note: string; ifRevision?: string },
): Promise<number> {
  // An admin port of the first release gives null.
  const skipped = (await call('sinks.skip', { sink, eventId, note, ifRevision })) ?? { mayArrive: true };
  await report({ sink, eventId, skipped: true, ...skipped }, [
    `Skipped ${eventId} for ${sink}. ${describeSkip(skipped)}`,
  ]);
  return EXIT.ok;
}
