import type { Answer } from '../../http/admin/operations.js';
import { whatFollows } from '../../request/action-outcome.js';
import { OncewardError, SetupError } from '../../request/errors.js';
import type { Identity } from '../../request/identity.js';
import { formatTime } from '../terminal.js';
import { jsonArgument } from './arguments.js';
import { actOnAll, type BulkOptions } from './bulk.js';
import { nameOf, statusOf } from './describe-request.js';
import { EXIT, exitFor, isRefusal } from './exit.js';
import { identify } from './requests.js';
import type { Session } from './session.js';

const ONE_REVISION = 'A revision belongs to one request, so --if-revision goes with one id.';
const DONE = { redrive: 'Redrove', wake: 'Woke', cancel: 'Cancelled', abandon: 'Abandoned' };

type Action = keyof typeof DONE;
type NamedRequest = { requestId: string; scope: string | undefined; ifRevision: string | undefined };

interface ActionOptions {
  scope?: string;
  ifRevision?: string;
  note: string;
}

function confirmation(action: Action, name: string, record: Answer<Action>): string {
  const { earlier } = record;
  if (earlier) {
    const by = earlier.actor === null ? '' : ` by ${earlier.actor}`;
    const what = record.status === 'cancelled' ? name : `The wait of ${name}`;
    return `Nothing changed. ${what} was cancelled${by} at ${formatTime(earlier.at)}. Your note is in its history.`;
  }
  if (action === 'cancel')
    return record.final ? `Cancelled ${name}.` : `Cancelled the wait of ${name}. ${whatFollows(action, record.status)}`;
  const follows = action === 'abandon' && !record.final ? ` ${whatFollows(action, record.status)}` : '';
  return `${DONE[action]} ${name}. It is ${statusOf(record)}.${follows}`;
}

/** A refusal of one request does not stop the others. */
async function actOnEach(session: Session, action: Action, requests: NamedRequest[], note: string): Promise<number> {
  let exit: number = EXIT.ok;
  for (const { requestId, scope, ifRevision } of requests) {
    try {
      const identity = await identify(session, requestId, scope);
      const record = await session.call(action, { ...identity, ifRevision, note });
      await session.report({ ...record, ...identity }, [confirmation(action, nameOf(identity), record)]);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      const { code, message: detail } = error;
      await session.report({ requestId, scope, error: { code, detail } }, [`Refused ${requestId}. ${code}: ${detail}`]);
      exit ||= exitFor(error);
    }
  }
  return exit;
}

export function act(
  session: Session,
  action: Action,
  ids: string[],
  { scope, ifRevision, note }: ActionOptions,
): Promise<number> {
  if (ifRevision !== undefined && ids.length > 1) throw new SetupError(ONE_REVISION);
  return actOnEach(
    session,
    action,
    ids.map((requestId) => ({ requestId, scope, ifRevision })),
    note,
  );
}

/** Acts on the named requests, or with `--all` on those that match. */
export function actOnSome(
  session: Session,
  action: 'redrive' | 'cancel',
  ids: string[],
  options: ActionOptions & BulkOptions & { all?: true },
): Promise<number> {
  const { all, command, entity, reason, status, since, until, dryRun, resume } = options;
  if (ids.length > 0 === Boolean(all))
    throw new SetupError(`Name the requests to ${action}, or pass --all, but not both.`);
  if (all && options.ifRevision !== undefined) throw new SetupError(ONE_REVISION);
  if (all) return actOnAll(session, action, options);
  if (command ?? entity ?? reason ?? status ?? since ?? until)
    throw new SetupError('Filters other than --scope go with --all.');
  if (dryRun ?? resume) throw new SetupError('--dry-run and --resume go with --all.');
  return act(session, action, ids, options);
}

export async function reschedule(
  session: Session,
  id: string,
  options: ActionOptions & { runAt: string },
): Promise<number> {
  const { runAt, ifRevision, note } = options;
  const identity = await identify(session, id, options.scope);
  const record = await session.call('reschedule', { ...identity, runAt, ifRevision, note });
  await session.report({ ...record, ...identity }, [`Rescheduled ${nameOf(identity)} to ${runAt}.`]);
  return EXIT.ok;
}

interface ResolveOptions extends ActionOptions {
  step?: string;
  done?: string;
  absent?: true;
  resume: boolean;
  correct?: true;
}

export async function resolve(session: Session, id: string, options: ResolveOptions): Promise<number> {
  const { done, absent, resume, correct, ifRevision, note } = options;
  if (done === undefined && !absent) throw new SetupError('Say what became of the call: --done JSON, or --absent.');
  if (correct && (options.step === undefined || ifRevision === undefined))
    throw new SetupError('--correct needs --step and --if-revision. "onceward status" shows both.');
  const outcome =
    done === undefined ? { kind: 'absent' } : { kind: 'done', value: jsonArgument('value of --done', done) };
  const identity = await identify(session, id, options.scope);
  const step = options.step ?? (await onlyCallInDoubt(session, identity));
  const { resolved } = await session.call('resolve', { ...identity, step, outcome, resume, correct, ifRevision, note });
  const said = resolved
    ? `${correct ? 'Corrected' : 'Resolved'} ${step === undefined ? '' : `the call ${step} of `}${nameOf(identity)} as ${outcome.kind}.`
    : `Nothing changed: ${nameOf(identity)} is final, or the call has a value already.`;
  await session.report({ ...identity, step, resolved }, [said]);
  return resolved ? EXIT.ok : EXIT.refused;
}

/**
 * Names the request's one call that is in doubt. It gives `undefined` if there is none, as for a guard, which has no
 * steps.
 */
async function onlyCallInDoubt({ call }: Session, identity: Identity): Promise<string | undefined> {
  const callsInDoubt = (await call('history', identity)).steps
    .filter(({ state }) => state === 'in_doubt')
    .map(({ name }) => name);
  if (callsInDoubt.length <= 1) return callsInDoubt[0];
  throw new OncewardError(
    'INVALID_INPUT',
    `Several calls are in doubt. Choose one with --step: ${callsInDoubt.join(', ')}.`,
  );
}
