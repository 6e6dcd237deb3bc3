import type { Answer } from '../../http/admin/operations.js';
import { notFound, OncewardError } from '../../request/errors.js';
import type { Identity } from '../../request/identity.js';
import { clip, moment, table } from '../terminal.js';
import { EXIT, EXIT_FOR_STATUS } from './exit.js';
import type { Session } from './session.js';
import { statusOf, story } from './story.js';

const MAX_PAGE = 1000;
const NAMED_SCOPES = 10;

/** Whoever is on call often has only the id, which will do if just one scope has it. */
export async function identify({ call }: Session, requestId: string, scope: string | undefined): Promise<Identity> {
  if (scope !== undefined) return { requestId, scope };
  const { items } = await call('list', { requestId, limit: NAMED_SCOPES });
  if (items.length > 1) {
    const scopes = items.map((item) => JSON.stringify(item.scope)).join(', ');
    throw new OncewardError('INVALID_INPUT', `Several scopes have this id. Choose one with --scope: ${scopes}.`);
  }
  if (items[0]) return { requestId, scope: items[0].scope };
  // Lists leave out ids that have expired or are in quarantine. A look-up throws for those.
  const late = await call('lookup', { requestId }).catch((error: unknown) => {
    if (!(error instanceof OncewardError && error.fields[0]?.field === 'scope')) throw error;
  });
  if (late) return { requestId, scope: '' };
  const hint = 'If it is in a scope, and has expired or is in quarantine, add --scope.';
  throw new OncewardError('REQUEST_NOT_FOUND', `${notFound().message} ${hint}`);
}

export async function status(
  session: Session,
  id: string,
  options: { scope?: string; wait?: number },
): Promise<number> {
  const identity = await identify(session, id, options.scope);
  await session.call('lookup', { ...identity, waitMs: options.wait || undefined });
  const history = await session.call('history', identity);
  await session.report(history, story(history));
  return EXIT_FOR_STATUS[history.request.status];
}

export interface Filter {
  id?: string;
  scope?: string;
  command?: string;
  entity?: string;
  status?: string;
  reason?: string;
  since?: string;
  until?: string;
}

export function listPage(
  { call }: Session,
  filter: Filter,
  limit = MAX_PAGE,
  cursor?: string,
): Promise<Answer<'list'>> {
  const { id: requestId, scope, command, entity, status, reason, since, until } = filter;
  return call('list', { requestId, scope, command, entity, status, reason, since, until, limit, cursor });
}

export function more(next: string | undefined): string[] {
  return next === undefined ? [] : ['', `There are older ones. Add --cursor ${next}`];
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
    moment(item.createdAt),
    clip(item.error?.code ?? (item.final ? '' : (item.lastError ?? '')), 60),
  ]);
  const heads = ['REQUEST', 'SCOPE', 'COMMAND', 'ENTITY', 'STATUS', 'TRIES', 'CREATED', 'ERROR'];
  await session.report(
    page,
    rows.length > 0 ? [...table([heads, ...rows]), ...more(page.next)] : ['No request matches.'],
  );
  return EXIT.ok;
}
