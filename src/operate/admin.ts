import type { Postgres } from '../adapters/postgres/postgres.js';
import type { ActionOptions, Admin, Quarantine } from '../define/admin.js';
import type { App } from '../define/app.js';
import type { OuterTransaction } from '../define/database.js';
import type { Identity } from '../request/identity.js';
import { checkKnownId, checkScope } from '../request/identity.js';
import type { Actions } from './actions.js';
import type { Doctor } from './doctor/doctor.js';
import { find, history, list } from './inspection.js';
import { masked } from './masking.js';
import { overview } from './overview.js';
import type { PauseActions } from './pauses.js';
import { listPauseLog, listPauses } from './pauses-sql.js';
import { purgeExpired } from './retention.js';
import type { ScheduleCalls } from './schedules.js';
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
  quarantine: Quarantine;
  doctor: Doctor;
  schedules: ScheduleCalls;
  metrics(): Promise<string>;
}

export function createAdmin(app: App, postgres: Postgres, parts: AdminParts, whenReady: WhenReady): Admin {
  const { actions, quarantine, doctor, metrics } = parts;
  const identify = (requestId: string, options: ActionOptions | undefined): Identity => ({
    requestId: checkKnownId(requestId),
    scope: checkScope(options?.scope, app.requireScope),
  });
  // A worker may have finished the request by the time of the answer, so the record may hold a result too.
  const action =
    (name: 'redrive' | 'wake' | 'cancel' | 'abandon'): Admin['redrive'] =>
    (id, options = {}) =>
      whenReady(async () => masked(app, await actions[name](identify(id, options), options)));
  return {
    list: (options = {}) => whenReady(() => list(app, postgres, options)),
    find: (id) => whenReady(() => find(app, postgres, checkKnownId(id))),
    history: (id, options) => whenReady(() => history(app, postgres, identify(id, options))),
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
    overview: (options) => whenReady(() => overview(app, postgres, options?.spanMs)),
    metrics,
    doctor: () => doctor.examine(),
    purge: () => whenReady(() => purgeExpired(app, postgres)),
    schedules: parts.schedules.forOperators(whenReady),
    sinks: {
      list: () => whenReady(() => listSinks(app, postgres)),
      skip: (sink, eventId, options = {}) => whenReady(() => skipEvent(app, postgres, sink, eventId, options)),
    },
    quarantine: {
      list: (options) => whenReady(() => quarantine.list(options)),
      admit: (id, options) => whenReady(() => quarantine.admit(id, options)),
      discard: (id, options) => whenReady(() => quarantine.discard(id, options)),
    },
  };
}
