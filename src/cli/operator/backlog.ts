import { clip, formatTime } from '../terminal.js';
import { section } from './describe-request.js';
import { EXIT } from './exit.js';
import type { Session } from './session.js';

function about(count: number, estimated: boolean): string {
  return estimated && count > 0 ? `about ${count}` : String(count);
}

function scopeName(scope: string | null): string {
  return scope === '' ? '(none)' : (scope ?? '(all)');
}

export async function showBacklog({ call, report }: Session): Promise<number> {
  const overview = await call('overview', { spanMs: 10_000 });
  const { at, backlog, backlogEstimated, throttled, paused, scopes, throttles, pauses, queues } = overview;
  await report({ at, backlog, backlogEstimated, throttled, paused, scopes, throttles, pauses, queues }, [
    `Backlog: ${about(backlog.count, backlogEstimated)}. Throttled: ${about(throttled.count, throttled.estimated)}. Paused: ${about(paused.count, paused.estimated)}.`,
    ...queues.map(({ name, unread }) => `Unread in ${name}: ${unread ?? 'not known here'}.`),
    ...section(
      ['SCOPE', 'BACKLOG', 'READY SINCE', 'THROTTLED', 'PAUSED'],
      scopes.map((each) => [
        scopeName(each.scope),
        about(each.backlog, each.estimated),
        each.oldestAt && formatTime(each.oldestAt),
        about(each.throttled, each.estimated),
        about(each.paused, each.estimated),
      ]),
    ),
    ...section(
      ['THROTTLE', 'TURNS', 'RUNNING', 'WAITING', 'PROVIDER ASKS TO WAIT UNTIL'],
      throttles.map(({ name, perScope, rate, concurrency, waiting, pausedUntil, estimated }) => [
        perScope ? `${name} (busiest scope)` : name,
        rate && `${rate.used} of ${rate.count} in ${rate.perMs / 1000} s`,
        concurrency && `${concurrency.running} of ${concurrency.limit}`,
        about(waiting, estimated),
        pausedUntil && formatTime(pausedUntil),
      ]),
    ),
    ...section(
      ['PAUSED COMMAND', 'SCOPE', 'SINCE', 'BY', 'NOTE'],
      pauses.items.map(({ command, scope, at, actor, note }) => [
        command ?? '(all)',
        scopeName(scope),
        formatTime(at),
        actor,
        note && clip(note, 100),
      ]),
    ),
    ...(pauses.total > pauses.items.length ? [`These are ${pauses.items.length} of ${pauses.total}.`] : []),
  ]);
  return EXIT.ok;
}
