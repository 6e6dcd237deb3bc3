import type { Queryable } from '../adapters/postgres/driver.js';
import type { Resolution, ResolveOptions } from '../define/admin.js';
import type { App } from '../define/app.js';
import type { StoredStep } from '../execute/workflow/step.js';
import { overruleStep } from '../execute/workflow/steps-sql.js';
import { OncewardError, refuseField } from '../request/errors.js';
import { isGuard } from '../request/guard-name.js';
import { hideFields } from '../request/hide.js';
import type { Identity } from '../request/identity.js';
import { storedText } from '../request/json.js';
import { storableText } from '../request/log.js';
import type { PendingRequest } from '../request/stored.js';
import type { Change } from '../settle/change.js';
import { reschedule } from '../settle/rules.js';
import type { CheckCallValue } from './call-values.js';
import { lockRequest, resume, writeAction } from './locked-request.js';
import { ownHiddenNames } from './masks.js';

/** Records what became of an outside call or a guard that is in doubt, in the given transaction. */
export async function resolveCall(
  transaction: Queryable,
  app: App,
  identity: Identity,
  options: ResolveOptions,
  checkValue: CheckCallValue | undefined,
): Promise<Resolution> {
  checkOptions(options);
  const { outcome, correct } = options;
  const value = outcome.kind === 'done' ? storedText('value', outcome.value, app.limits.resultBytes) : null;
  const { request, steps } = await lockRequest(transaction, app, identity, options);
  const call = steps.find(({ name, kind }) => name === options.step && kind === 'call');
  if (correct) requireUnusedValue(request, call, steps);
  if (!request || (call?.state === 'done' && !correct)) return { resolved: false };
  const isParked = request.status === 'parked';
  if (value === null && !isParked) {
    throw new OncewardError('NOT_APPLICABLE', 'A call can be declared absent only while its request is parked.');
  }
  if (isGuard(request)) {
    if (value === null && options.resume === false) {
      const why = 'Declaring a guard absent frees its id, so it cannot be kept parked. Leave it unresolved for that.';
      throw new OncewardError('NOT_APPLICABLE', why);
    }
    const attempts = request.attempts + Number(request.status === 'running');
    const change: Change =
      value === null ? reschedule(request) : { kind: 'finish', request, status: 'succeeded', outcome: value, attempts };
    await writeAction(transaction, app, [change], 'resolved', options, outcome.kind);
    return { resolved: true };
  }
  // A call that was abandoned, or given up as not sent, has sent its workflow down another branch.
  if (!call || call.state === 'abandoned' || call.state === 'rejected') {
    throw new OncewardError('NOT_APPLICABLE', 'This request has no open call of that name. See its history.');
  }
  if (value !== null) await checkValue?.(transaction, request, steps, call, value);
  await overruleStep(transaction, request.seq, {
    name: call.name,
    state: value === null ? 'not_sent' : 'done',
    outcome: value,
  });
  const staysParked = isParked && options.resume === false;
  const change = staysParked ? reschedule(request, { status: 'parked', reason: 'exhausted' }) : resume(request);
  // An order to abandon that has not been carried out was given without this news.
  change.abandons = steps.filter(({ state }) => state === 'abandoned').length;
  const detail = `${call.name}: ${correct ? describeCorrection(app, request, call) : outcome.kind}`;
  await writeAction(transaction, app, [change], 'resolved', options, detail);
  return { resolved: true };
}

function checkOptions({ outcome, correct, ifRevision }: ResolveOptions): void {
  if (outcome?.kind !== 'done' && outcome?.kind !== 'absent') refuseField('outcome.kind', 'must be done or absent');
  if (correct !== undefined && typeof correct !== 'boolean') refuseField('correct', 'must be true or false');
  if (correct && outcome.kind !== 'done')
    refuseField('outcome.kind', 'must be done, since a correction replaces a value');
  if (correct && ifRevision === undefined) refuseField('ifRevision', 'is required for a correction');
}

/** Any step that was committed after the call may have been decided by its value. */
function requireUnusedValue(
  request: PendingRequest | undefined,
  call: StoredStep | undefined,
  steps: StoredStep[],
): void {
  const refusal = (why: string): OncewardError => new OncewardError('NOT_APPLICABLE', `Nothing was corrected: ${why}.`);
  if (!request) throw refusal('the request is final');
  if (call?.state !== 'done') throw refusal('no call of that name has a value');
  const later = steps.find(({ position, writtenAt }) => position > call.position || writtenAt > call.writtenAt);
  if (later) throw refusal(`the step "${later.name}" has been committed since, and may have used the value`);
}

/** Keeps the replaced value on the record. A process that lacks the command cannot know what to hide, and omits it. */
function describeCorrection(app: App, request: PendingRequest, call: StoredStep): string {
  if (!app.commands.has(request.command)) return 'corrected';
  const hidden = ownHiddenNames(app);
  return storableText(`corrected, from ${JSON.stringify(hideFields(JSON.parse(call.outcome ?? 'null'), hidden))}`);
}
