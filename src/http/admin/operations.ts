import type { Cancellation, Findings, Page, ResolveOptions } from '../../define/admin.js';
import type { App } from '../../define/app.js';
import type { Once } from '../../define/once.js';
import { rewordForOperator } from '../../operate/admin.js';
import type { Envelope } from '../../request/envelope.js';
import { notFound, OncewardError, refuseField } from '../../request/errors.js';
import { HIDDEN } from '../../request/hide.js';
import { canonicalJson, type Stored } from '../../request/json.js';
import { idsIn } from '../../request/pasted.js';
import {
  type Field,
  flag,
  isObject,
  note,
  oneOf,
  optional,
  type Read,
  readObject,
  type Shape,
  text,
  time,
  whole,
} from './fields.js';
import { type QuarantineView, viewQuarantined } from './quarantine-view.js';
import { MAX_LINES, submitLines } from './submit.js';
import { viewApp } from './views.js';

/** What an operation works on, and the name under which its actions are recorded. */
export interface OperationContext {
  app: App;
  once: Once;
  actor: string;
}

type Operation<Result> = (context: OperationContext, body: unknown) => Promise<Result>;

function operation<Of extends Shape, Result>(
  shape: Of,
  run: (context: OperationContext, fields: Read<Of>) => Promise<Result> | Result,
): Operation<Result> {
  return async (context, body) => run(context, readObject(shape, body));
}

/** Reads JSON that a person typed or copied, and refuses it if it still holds the placeholder of a hidden field. */
const typedJson: Field<unknown> = (value, name) =>
  canonicalJson(value).includes(JSON.stringify(HIDDEN))
    ? refuseField(name, `holds "${HIDDEN}", which stands for a hidden value; put the real one there`)
    : value;

const outcome: Field<ResolveOptions['outcome']> = (given, name) => {
  const { kind, value } = readObject({ kind: oneOf('done', 'absent'), value: typedJson }, given, name);
  if (kind === 'absent') return value === undefined ? { kind } : refuseField(`${name}.value`, 'cannot go with absent');
  return value === undefined
    ? refuseField(`${name}.value`, 'is required: what the call returned, or null')
    : { kind, value };
};

const envelope: Field<Envelope> = (value, name) =>
  isObject(value) ? (typedJson(value, name) as Envelope) : refuseField(name, 'must be a JSON object');

const lines: Field<string[]> = (value, name) =>
  Array.isArray(value) &&
  value.length <= MAX_LINES &&
  value.every((line) => typeof line === 'string' && line.isWellFormed())
    ? value
    : refuseField(name, `must be up to ${MAX_LINES} strings, each the JSON text of an envelope`);

// An `actor` in the body is accepted and ignored, because the actor is always the authenticated caller.
const actor: Field<undefined> = () => undefined;

const PAGE = { limit: optional(whole), cursor: optional(text) };
const REQUEST = { requestId: text, scope: optional(text) };
const SIGNATURE = { note, actor };
const PRECONDITION = { ifRevision: optional(text) };
const PAUSE = { command: optional(text), scope: optional(text), ...SIGNATURE };
const STATUSES = ['queued', 'running', 'parked', 'succeeded', 'rejected', 'cancelled'] as const;
const NAMES = { scope: optional(text), command: optional(text), entity: optional(text) };
const PERIOD = { since: optional(time), until: optional(time) };
const reason = optional(oneOf('exhausted', 'in_doubt', 'unhandled'));
const FILTER = {
  requestId: optional(text),
  ...NAMES,
  status: optional(oneOf(...STATUSES)),
  reason,
  kept: optional(flag),
  suspended: optional(flag),
  ...PERIOD,
};
const BULK_FILTER = { ...NAMES, reason, status: optional(oneOf('parked', 'queued')), cause: optional(text), ...PERIOD };

const bulkFilter: Field<Read<typeof BULK_FILTER>> = (value, name) => {
  // Elsewhere null means "any", which here would widen an action.
  const [unset] = Object.entries(Object(value)).find(([, member]) => member === null) ?? [];
  return unset === undefined
    ? readObject(BULK_FILTER, value, name)
    : refuseField(`${name}.${unset.slice(0, 100)}`, 'is null');
};
const BULK = { action: oneOf('redrive', 'cancel'), filter: bulkFilter };

/** Looks for pasted text as it is, and only then for what may have been meant. `requestId` says which it was. */
async function findPasted(once: Once, pasted: string): Promise<Findings & { requestId: string }> {
  const ids = idsIn(pasted);
  for (const requestId of ids.slice(0, -1)) {
    const found = await once.admin.find(requestId).catch((error: unknown) => {
      if (error instanceof OncewardError && error.code !== 'UNAVAILABLE') return undefined;
      throw error;
    });
    if (found && found.requests.length + found.expired.length + found.quarantined.length > 0)
      return { ...found, requestId };
  }
  const requestId = ids.at(-1) ?? pasted;
  return { ...(await once.admin.find(requestId)), requestId };
}

function action(name: 'redrive' | 'wake' | 'cancel' | 'abandon'): Operation<Cancellation> {
  return operation({ ...REQUEST, ...PRECONDITION, ...SIGNATURE }, ({ once, actor }, { requestId, ...options }) =>
    once.admin[name](requestId, { ...options, actor }),
  );
}

/** All that an operator can do. The admin port and the CLI both go through this table. */
const OPERATIONS = {
  app: operation({}, ({ app, actor }) => viewApp(app, actor)),
  overview: operation({ spanMs: optional(whole) }, ({ once }, options) => once.admin.overview(options)),
  list: operation({ ...FILTER, ...PAGE }, ({ once }, options) => once.admin.list(options)),
  find: operation({ requestId: text }, async ({ app, once }, { requestId }) => {
    const [found, hidden] = await Promise.all([findPasted(once, requestId), once.admin.hiddenFields()]);
    return { ...found, quarantined: found.quarantined.map((entry) => viewQuarantined(app, entry, hidden)) };
  }),
  history: operation(REQUEST, ({ once }, { requestId, scope }) => once.admin.history(requestId, { scope })),
  count: operation(FILTER, ({ once }, filter) => once.admin.count(filter)),
  children: operation(
    { ...REQUEST, status: optional(oneOf(...STATUSES, 'expired')), ...PAGE },
    ({ once }, { requestId, ...options }) => once.admin.children(requestId, options),
  ),
  valueSchema: operation({ ...REQUEST, step: text }, ({ once }, { requestId, ...options }) =>
    once.admin.valueSchema(requestId, options),
  ),
  lookup: operation({ ...REQUEST, waitMs: optional(whole) }, async ({ once }, { requestId, ...options }) => {
    // A caller's look-up waits and refuses in the right ways, but masks nothing.
    if (!(await once.lookup(requestId, options))) throw notFound();
    const [listed] = (await once.admin.list({ requestId, scope: options.scope ?? '', limit: 1 })).items;
    if (!listed) throw notFound();
    const { scope, entity, lastError, revision, kept, begun, activity, ...record } = listed;
    return record;
  }),
  'bulk.groups': operation({}, ({ once }) => once.admin.bulk.groups()),
  'bulk.preview': operation(BULK, ({ once }, target) => once.admin.bulk.preview(target)),
  'bulk.step': operation({ ...BULK, id: text, asOf: time, ...SIGNATURE }, ({ once, actor }, options) =>
    once.admin.bulk.step({ ...options, actor }),
  ),
  submit: operation(
    { lines, scope: optional(text), retryMs: optional(whole) },
    ({ app, once }, { lines, ...options }) => submitLines(app, once, lines, options),
  ),
  doctor: operation({}, ({ once }) => once.admin.doctor()),
  redrive: action('redrive'),
  wake: action('wake'),
  reschedule: operation(
    { ...REQUEST, runAt: time, ...PRECONDITION, ...SIGNATURE },
    ({ once, actor }, { requestId, ...options }) => once.reschedule(requestId, { ...options, actor }),
  ),
  cancel: action('cancel'),
  abandon: action('abandon'),
  resolve: operation(
    {
      ...REQUEST,
      step: optional(text),
      outcome,
      resume: optional(flag),
      correct: optional(flag),
      ...PRECONDITION,
      ...SIGNATURE,
    },
    ({ once, actor }, { requestId, ...options }) => once.admin.resolve(requestId, { ...options, actor }),
  ),
  pause: operation(PAUSE, ({ once, actor }, options) => once.admin.pause({ ...options, actor })),
  resume: operation(PAUSE, ({ once, actor }, options) => once.admin.resume({ ...options, actor })),
  'pauses.list': operation(PAGE, ({ once }, options) => once.admin.pauses.list(options)),
  'pauses.log': operation(PAGE, ({ once }, options) => once.admin.pauses.log(options)),
  'quarantine.list': operation(
    { state: optional(oneOf('waiting', 'admitted', 'discarded')), ...PAGE },
    async ({ app, once }, options): Promise<Page<QuarantineView>> => {
      const { items, next } = await once.admin.quarantine.list(options);
      const hidden = await once.admin.hiddenFields();
      return { items: items.map((entry) => viewQuarantined(app, entry, hidden)), next };
    },
  ),
  'quarantine.admit': operation(
    { id: text, envelope: optional(envelope), ...SIGNATURE },
    ({ once, actor }, { id, ...options }) => once.admin.quarantine.admit(id, { ...options, actor, report: true }),
  ),
  'quarantine.discard': operation({ id: text, ...SIGNATURE }, ({ once, actor }, { id, note }) =>
    once.admin.quarantine.discard(id, { note, actor }),
  ),
  'schedules.list': operation({ scope: optional(text), name: optional(text), ...PAGE }, ({ once }, options) =>
    once.admin.schedules.list(options),
  ),
  'schedules.fire': operation(
    { name: text, scope: optional(text), ...SIGNATURE },
    ({ once, actor }, { name, ...options }) => once.admin.schedules.fire(name, { ...options, actor }),
  ),
  'sinks.list': operation({}, ({ once }) => once.admin.sinks.list()),
  'sinks.skip': operation(
    { sink: text, eventId: text, ...PRECONDITION, ...SIGNATURE },
    ({ once, actor }, { sink, eventId, ...options }) =>
      once.admin.sinks.skip(sink, eventId, { ...options, actor, report: true }),
  ),
  purge: operation({ note: optional(text), actor }, ({ once }) => once.admin.purge()),
};

export type OperationName = keyof typeof OPERATIONS;
/** What an operation's JSON parses to. */
export type Answer<Name extends OperationName> = Stored<Awaited<ReturnType<(typeof OPERATIONS)[Name]>>>;

export const OPERATION_NAMES = Object.keys(OPERATIONS) as OperationName[];

/** Runs one operation, and gives its result as JSON text. */
export async function perform(context: OperationContext, name: OperationName, body: unknown): Promise<string> {
  const answer: Promise<unknown> = OPERATIONS[name](context, body);
  // Whoever submits is a caller, and should send the same lines again.
  return JSON.stringify((await (name === 'submit' ? answer : answer.catch(rewordForOperator))) ?? null);
}
