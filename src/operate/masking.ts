import type { Queryable } from '../adapters/postgres/driver.js';
import type { EventRecord, StepRecord } from '../define/admin.js';
import type { App } from '../define/app.js';
import { parseWith } from '../define/definition.js';
import { REQUEST_FINISHED } from '../define/sinks.js';
import { isWait } from '../execute/workflow/step.js';
import { HIDDEN, hideFields, Mask } from '../request/hide.js';
import type { Identity } from '../request/identity.js';
import type { RequestRecord } from '../request/record.js';
import { entityText } from '../request/stored.js';
import { findRequests } from '../results/find-sql.js';
import { HiddenFields, type RequestMask, readMasks } from './masks.js';

// What operators may see of each thing that is stored. A mask is applied only to the parts that are the user's.

/** The rejections whose details are Onceward's own. */
const OWN_DETAILS = ['ENTITY_NOT_FOUND', 'ILLEGAL_TRANSITION', 'STALE_VERSION', 'SAME_ENTITY'];
const OWN_FIELDS = ['state', 'event', 'version', 'row', 'rows'];

function maskedRejection(rejection: unknown, mask: Mask): unknown {
  if (rejection === null) return null;
  const { code, message, details } = rejection as { code: string; message: string; details: unknown };
  const isOwn = OWN_DETAILS.includes(code) && Object.keys(details ?? {}).every((key) => OWN_FIELDS.includes(key));
  return { code, message: mask.text(message), details: isOwn ? details : mask.value(details) };
}

export function learnRecord(mask: Mask, { result, error, progress }: RequestRecord): void {
  mask.learn([result, error?.details, progress]);
}

export function masked<Record extends RequestRecord>(record: Record, mask: Mask): Record {
  const { result, error, progress } = record;
  return {
    ...record,
    result: mask.value(result),
    error: maskedRejection(error, mask),
    ...(progress !== undefined && { progress: mask.value(progress) }),
  };
}

/** For the record that an action gives. A worker may have finished the request by then, so it may hold a result too. */
export async function maskedAfterAction<Record extends RequestRecord>(
  on: Queryable,
  app: App,
  identity: Identity,
  record: Record,
): Promise<Record> {
  if ((record.result ?? record.error ?? record.progress ?? null) === null) return record;
  const [[known], hidden] = await Promise.all([findRequests(on, app, [identity]), HiddenFields.read(on, app)]);
  const [{ mask } = { mask: new Mask([], true) }] = known ? await readMasks(on, hidden, [known]) : [];
  learnRecord(mask, record);
  return masked(record, mask);
}

/** An entity may be made from a hidden field in any way. So it is shown only if the input gives it without those fields. */
export async function maskedEntity(
  app: App,
  { command: name, entity }: { command: string; entity: string | null },
  { mask, input }: RequestMask,
): Promise<string | null> {
  if (entity === null) return null;
  if (input === undefined || !new Mask(mask.names).learn(JSON.parse(input)).hasSecrets) return mask.text(entity);
  const command = app.commands.get(name);
  try {
    const parsed = command && (await parseWith(command.input, input));
    const needsNone = entityText(command?.entity?.(hideFields(parsed, mask.names))) === entity;
    return needsNone ? mask.text(entity) : HIDDEN;
  } catch {
    return HIDDEN;
  }
}

/** A signal's value may be a bare string, which has no field to name. So the signal's own name hides all of it. */
export function maskedSignalValue(name: string, value: unknown, mask: Mask): unknown {
  return mask.names.includes(name) ? HIDDEN : mask.value(value);
}

export function learnStep(mask: Mask, step: StepRecord): void {
  if (isWait(step)) return;
  mask.learn([step.request, step.state === 'done' ? step.value : Object(step.value).details]);
}

export function maskedStep(step: StepRecord, mask: Mask): StepRecord {
  if (!isWait(step)) {
    const isRejection = step.state !== 'done' && typeof Object(step.value).code === 'string';
    const value = isRejection ? maskedRejection(step.value, mask) : mask.value(step.value);
    return { ...step, request: mask.value(step.request), value };
  }
  // All that a wait records is Onceward's own, except for the value of the signal that it took.
  const outcome = step.value as { kind?: string; name: string; value: unknown } | null;
  if (outcome?.kind !== 'signal') return step;
  return { ...step, value: { ...outcome, value: maskedSignalValue(outcome.name, outcome.value, mask) } };
}

export function maskedEvent(event: EventRecord, mask: Mask): EventRecord {
  if (event.type !== REQUEST_FINISHED) return { ...event, data: mask.value(event.data) };
  const data = event.data as { result: unknown; error: unknown };
  return { ...event, data: { ...data, result: mask.value(data.result), error: maskedRejection(data.error, mask) } };
}
