import { describeAdmission } from '../../request/action-outcome.js';
import { OncewardError } from '../../request/errors.js';
import { clip, formatTime, table } from '../terminal.js';
import { jsonArgument } from './arguments.js';
import { EXIT } from './exit.js';
import { nextPageHint } from './requests.js';
import type { Session } from './session.js';

/** A page holds the entries whose ids are below its cursor, so this cursor gives an empty page. */
const CURSOR_PAST_OLDEST = '0';

interface ListOptions {
  state: string;
  limit: number;
  cursor?: string;
}

export async function listEntries({ call, report }: Session, { state, limit, cursor }: ListOptions): Promise<number> {
  const page = await call('quarantine.list', { state, limit, cursor });
  const rows = page.items.map(({ id, createdAt, requestId, scope, code, reason }) => [
    id,
    formatTime(createdAt),
    requestId,
    scope,
    code,
    clip(reason, 100),
  ]);
  const heads = ['ENTRY', 'CREATED', 'REQUEST', 'SCOPE', 'CODE', 'REASON'];
  await report(
    page,
    rows.length > 0 ? [...table([heads, ...rows]), ...nextPageHint(page.next)] : [`No entry is ${state}.`],
  );
  return EXIT.ok;
}

export async function showEntry({ call, report }: Session, id: string): Promise<number> {
  // Pages run from the newest down, so the one that starts just above an entry begins with it.
  const cursor = /^\d{1,17}$/.test(id) ? String(BigInt(id) + 1n) : CURSOR_PAST_OLDEST;
  for (const state of ['waiting', 'admitted', 'discarded']) {
    const [entry] = (await call('quarantine.list', { state, limit: 1, cursor })).items;
    if (entry?.id !== id) continue;
    const facts = [
      ['Entry', entry.id],
      ['State', entry.actor ? `${state} by ${entry.actor}: "${entry.note ?? ''}"` : state],
      ['Created', formatTime(entry.createdAt)],
      ['Origin', entry.origin],
      ['Request', entry.requestId],
      ['Scope', entry.scope],
      ['Reason', `${entry.code}: ${entry.reason}`],
    ];
    const heading = `Body${entry.isText ? '' : ', which is not text'}${entry.truncated ? ' (only its start was kept)' : entry.clipped ? ' (only its start is shown)' : ''}:`;
    const body = entry.body.split(/\r?\n/).map((line) => `  ${line}`);
    await report(entry, [...table(facts.filter(([, value]) => value)), '', heading, ...body]);
    return EXIT.ok;
  }
  throw new OncewardError('REQUEST_NOT_FOUND', 'There is no such entry in quarantine.');
}

export async function admit(
  { call, report }: Session,
  id: string,
  options: { envelope?: string; note: string },
): Promise<number> {
  const envelope = options.envelope === undefined ? undefined : jsonArgument('value of --envelope', options.envelope);
  // An admin port of the first release gives null.
  const admission = await call('quarantine.admit', { id, envelope, note: options.note });
  await report({ id, state: 'admitted', ...admission }, [
    admission ? describeAdmission(admission) : `Admitted entry ${id}.`,
  ]);
  return EXIT.ok;
}

export async function discard({ call, report }: Session, id: string, note: string): Promise<number> {
  await call('quarantine.discard', { id, note });
  await report({ id, state: 'discarded' }, [`Discarded entry ${id}.`]);
  return EXIT.ok;
}
