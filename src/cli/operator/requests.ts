import type { Answer } from '../../http/admin/operations.js';
import { notFound, OncewardError } from '../../request/errors.js';
import type { Identity } from '../../request/identity.js';
import { idsIn } from '../../request/pasted.js';
import { clip, formatTime, table } from '../terminal.js';
import { describeRequest, statusOf, whyKept } from './describe-request.js';
import { waitsFor } from './describe-waiting.js';
import { EXIT, EXIT_FOR_STATUS } from './exit.js';
import type { Session } from './session.js';

const NAMED_SCOPES = 10;

/**
 * Finds a request's scope if none was given. An operator often has only the id, which is enough if just one scope has
 * it.
 */
export async function identify({ call }: Session, pasted: string, scope: string | undefined): Promise<Identity> {
  if (scope !== undefined && idsIn(pasted).join() === pasted) return { requestId: pasted, scope };
  // An admin port of the first release gives no `requestId`.
  const { requestId = pasted, requests, expired, quarantined, more } = await call('find', { requestId: pasted });
  if (scope !== undefined) return { requestId, scope };
  // A refused message may name any scope, so it counts only if the id never became a request.
  const known = [...requests, ...expired];
  const scopes = [...new Set((known.length > 0 ? known : quarantined).map((each) => each.scope ?? ''))];
  // An admin port of the first release gives no `more`.
  if (scopes.length > 1 || more?.requests) {
    const named = scopes.slice(0, NAMED_SCOPES).map((each) => JSON.stringify(each));
    const message = `Several scopes have this id. Choose one with --scope: ${named.join(', ')}.`;
    throw new OncewardError('INVALID_INPUT', message);
  }
  if (scopes[0] === undefined) throw notFound();
  return { requestId, scope: scopes[0] };
}

export async function status(
  session: Session,
  id: string,
  options: { scope?: string; wait?: number },
): Promise<number> {
  const identity = await identify(session, id, options.scope);
  await session.call('lookup', { ...identity, waitMs: options.wait || undefined });
  const history = await session.call('history', identity);
  await session.report(history, describeRequest(history));
  return EXIT_FOR_STATUS[history.request.status];
}

export interface Filter {
  id?: string;
  scope?: string;
  command?: string;
  entity?: string;
  status?: string;
  reason?: string;
  kept?: true;
  suspended?: boolean;
  since?: string;
  until?: string;
}

function listPage({ call }: Session, filter: Filter, limit: number, cursor?: string): Promise<Answer<'list'>> {
  const { id: requestId, scope, command, entity, status, reason, kept, suspended, since, until } = filter;
  return call('list', {
    requestId,
    scope,
    command,
    entity,
    status,
    reason,
    kept,
    suspended,
    since,
    until,
    limit,
    cursor,
  });
}

export function nextPageHint(next: string | undefined): string[] {
  return next === undefined ? [] : ['', `There are older ones. Add --cursor ${next}`];
}

function whyNone({ since, until }: Filter): string {
  return since && until && until <= since
    ? 'No request can match: --until is not after --since.'
    : 'No request matches.';
}

function remarkOn(item: Answer<'list'>['items'][number]): string {
  if (item.kept) return whyKept(item.kept);
  return item.error?.code ?? (item.final ? '' : (item.lastError ?? ''));
}

export async function list(session: Session, options: Filter & { limit: number; cursor?: string }): Promise<number> {
  const page = await listPage(session, options, options.limit, options.cursor);
  const rows = page.items.map((item) => [
    item.requestId,
    item.scope,
    item.command,
    item.entity,
    statusOf(item),
    item.attempts,
    formatTime(item.createdAt),
    clip(remarkOn(item), 60),
    item.suspended && waitsFor(item.suspended),
  ]);
  const heads = ['REQUEST', 'SCOPE', 'COMMAND', 'ENTITY', 'STATUS', 'TRIES', 'CREATED', 'ERROR'];
  if (page.items.some(({ suspended }) => suspended)) heads.push('WAITS');
  await session.report(
    page,
    rows.length > 0 ? [...table([heads, ...rows]), ...nextPageHint(page.next)] : [whyNone(options)],
  );
  return EXIT.ok;
}
