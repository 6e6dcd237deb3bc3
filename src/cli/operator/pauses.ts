import type { PauseTarget } from '../../define/pauses.js';
import { SetupError } from '../../request/errors.js';
import { clip, formatTime, table } from '../terminal.js';
import { describeOrigin, describeTarget, type Pause } from './describe-pause.js';
import { EXIT } from './exit.js';
import { nextPageHint } from './requests.js';
import type { Session } from './session.js';

type Options = PauseTarget & { note: string };

function bodyOf({ command, scope, note }: Options): Options {
  if (command === undefined && scope === undefined) throw new SetupError('Pass --command, --scope, or both.');
  return { command, scope, note };
}

function describeOthers(lead: string, pauses: Pause[]): string[] {
  return pauses.map((other) => `${lead} the pause of ${describeTarget(other)}, since ${describeOrigin(other)}.`);
}

export async function pauseWork({ call, report }: Session, options: Options): Promise<number> {
  const result = await call('pause', bodyOf(options));
  const target = describeTarget(options);
  await report(result, [
    result.outcome === 'paused'
      ? `Paused ${target}. What is running goes on, and new requests are still accepted.`
      : `Nothing changed: ${target} has been paused since ${describeOrigin(result.pause)}.`,
    ...describeOthers('It is also held by', result.coveredBy),
  ]);
  return EXIT.ok;
}

export async function resumeWork({ call, report }: Session, options: Options): Promise<number> {
  const result = await call('resume', bodyOf(options));
  const target = describeTarget(options);
  await report(result, [
    result.outcome === 'resumed' ? `Ended the pause of ${target}.` : `Nothing changed: there is no pause of ${target}.`,
    ...describeOthers('All of it is still held by', result.coveredBy),
    ...describeOthers('Some of it is still held by', result.partlyCoveredBy),
  ]);
  const freedNothing = result.outcome === 'not_paused' && result.partlyCoveredBy.length > 0;
  return freedNothing || result.coveredBy.length > 0 ? EXIT.refused : EXIT.ok;
}

export async function listPauses(
  { call, report }: Session,
  { log, limit, cursor }: { log?: true; limit: number; cursor?: string },
): Promise<number> {
  const page = await call(log ? 'pauses.log' : 'pauses.list', { limit, cursor });
  const rows = page.items.map((item) => [
    formatTime(item.at),
    'event' in item ? String(item.event) : 'paused',
    item.command ?? '(all)',
    item.scope === null ? '(all)' : JSON.stringify(item.scope),
    item.actor,
    clip(item.note ?? '', 100),
  ]);
  const heads = ['TIME', 'ACTION', 'COMMAND', 'SCOPE', 'ACTOR', 'NOTE'];
  const none = log ? 'No pause is on the record.' : 'Nothing is paused.';
  await report(page, rows.length > 0 ? [...table([heads, ...rows]), ...nextPageHint(page.next)] : [none]);
  return EXIT.ok;
}
