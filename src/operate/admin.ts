import { DATABASE_AWAY } from '../adapters/postgres/faults.js';
import type { Postgres } from '../adapters/postgres/postgres.js';
import type { ActionOptions, Admin } from '../define/admin.js';
import type { App } from '../define/app.js';
import type { OuterTransaction } from '../define/database.js';
import type { UnreadQueue } from '../define/overview.js';
import { OncewardError } from '../request/errors.js';
import type { Identity } from '../request/identity.js';
import { checkKnownId, checkScope } from '../request/identity.js';
import type { Actions } from './actions.js';
import type { BulkActions } from './bulk.js';
import type { Doctor } from './doctor/doctor.js';
import { children, find, history, list } from './inspection.js';
import { maskedAfterAction } from './masking.js';
import { HiddenFields } from './masks.js';
import { overview } from './overview.js';
import type { PauseActions } from './pauses.js';
import { listPauseLog, listPauses } from './pauses-sql.js';
import type { QuarantineActions } from './quarantine.js';
import { purgeExpired } from './retention.js';
import type { ScheduleCalls } from './schedules.js';
import { countRequests } from './search-sql.js';
import { listSinks, skipEvent } from './sinks.js';

/** Runs a public call once the connection is known to be open and the schema to fit. */
export type WhenReady = <Value>(
  work: (installation: string) => Promise<Value>,
  tx?: OuterTransaction,
) => Promise<Value>;

/** The parts that `once.admin` puts behind one interface. */
export interface AdminParts {
  actions: Actions;
  pauses: PauseActions;
  quarantine: QuarantineActions;
  doctor: Doctor;
  schedules: ScheduleCalls;
  bulk: BulkActions;
  unread(): Promise<UnreadQueue[]>;
  describeCallValue(identity: Identity, step: string): Promise<Record<string, unknown> | null>;
  metrics(): Promise<string>;
}

const AWAY_FOR_OPERATORS = 'Postgres is not available. Once it is back, look before you repeat an action.';

/** A caller is told to send its request again, and an operator has none to send. */
export function rewordForOperator(error: unknown): never {
  if (!(error instanceof OncewardError) || error.message !== DATABASE_AWAY) throw error;
  throw new OncewardError('UNAVAILABLE', AWAY_FOR_OPERATORS, { cause: error.cause });
}

/** For an operator's action that a caller may take too. */
export function rewordForCaller(error: unknown): never {
  if (!(error instanceof OncewardError) || error.message !== AWAY_FOR_OPERATORS) throw error;
  throw new OncewardError('UNAVAILABLE', DATABASE_AWAY, { cause: error.cause });
}

/** Released programs rely on these actions giving nothing, so an outcome is given only on request. */
async function reported<Outcome>(options: object, acting: Promise<Outcome>): Promise<never> {
  const outcome = await acting;
  // Only `never` fits both of the overloads that this serves.
  return ('report' in options && options.report ? outcome : undefined) as never;
}

export function createAdmin(app: App, postgres: Postgres, parts: AdminParts, forCallers: WhenReady): Admin {
  const { actions, bulk, quarantine, doctor, metrics } = parts;
  const whenReady: WhenReady = (work, tx) => forCallers(work, tx).catch(rewordForOperator);
  const identify = (requestId: string, options: ActionOptions | undefined): Identity => ({
    requestId: checkKnownId(requestId),
    scope: checkScope(options?.scope, app.requireScope),
  });
  const action =
    (name: 'redrive' | 'wake' | 'cancel' | 'abandon'): Admin['redrive'] =>
    (id, options = {}) =>
      whenReady(async () => {
        const identity = identify(id, options);
        return maskedAfterAction(postgres, app, identity, await actions[name](identity, options));
      });
  return {
    list: (options = {}) => whenReady(() => list(app, postgres, options)),
    count: (filter = {}) => whenReady(() => countRequests(postgres.uncompiled, app, filter)),
    find: (id) => whenReady(() => find(app, postgres, checkKnownId(id))),
    history: (id, options) => whenReady(() => history(app, postgres, identify(id, options))),
    children: (id, options = {}) => whenReady(() => children(app, postgres, identify(id, options), options)),
    valueSchema: (id, options) => whenReady(() => parts.describeCallValue(identify(id, options), options.step)),
    hiddenFields: () => whenReady(async () => (await HiddenFields.read(postgres, app)).names),
    bulk: {
      groups: () => whenReady(() => bulk.groups()),
      preview: (target) => whenReady(() => bulk.preview(target)),
      step: (options) => whenReady(() => bulk.step(options)),
      async run({ signal, onProgress, ...options }) {
        signal?.throwIfAborted();
        for (;;) {
          const step = await whenReady(() => bulk.step(options));
          onProgress?.(step);
          const { requests, ...account } = step;
          if (account.finished || signal?.aborted) return account;
        }
      },
    },
    redrive: action('redrive'),
    wake: action('wake'),
    cancel: action('cancel'),
    abandon: action('abandon'),
    resolve: (id, options) => whenReady(() => actions.resolve(identify(id, options), options), options.tx),
    pause: (options) => whenReady(() => parts.pauses.pause(options)),
    resume: (options) => whenReady(() => parts.pauses.resume(options)),
    pauses: {
      list: (options = {}) => whenReady(() => listPauses(postgres, app.name, options)),
      log: (options = {}) => whenReady(() => listPauseLog(postgres, app.name, options)),
    },
    overview: (options) => whenReady(() => overview(app, postgres, parts.unread, options?.spanMs)),
    metrics,
    doctor: () => doctor.examine(),
    purge: () => whenReady(() => purgeExpired(app, postgres)),
    schedules: parts.schedules.forOperators(whenReady),
    sinks: {
      list: () => whenReady(() => listSinks(app, postgres)),
      skip: (sink, eventId, options = {}) =>
        reported(
          options,
          whenReady(() => skipEvent(app, postgres, sink, eventId, options)),
        ),
    },
    quarantine: {
      list: (options) => whenReady(() => quarantine.list(options)),
      admit: (id, options = {}) =>
        reported(
          options,
          whenReady(() => quarantine.admit(id, options)),
        ),
      discard: (id, options) => whenReady(() => quarantine.discard(id, options)),
    },
  };
}
