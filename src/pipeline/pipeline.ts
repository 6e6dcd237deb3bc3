import type { App } from '../app/app.js';
import type { Source } from '../app/sources.js';
import type { Channel } from '../flow/channel.js';
import { Slots } from '../flow/slots.js';
import { Lookup } from '../intake/lookup.js';
import { Publisher } from '../intake/publisher.js';
import { SharedRecorder } from '../intake/recorder.js';
import { Submitter } from '../intake/submit.js';
import { Tokens } from '../intake/tokens.js';
import { Waiters } from '../intake/waiters.js';
import type { Postgres } from '../postgres/postgres.js';
import { UserAccess } from '../postgres/user-access.js';
import type { ResultCache } from '../redis/cache.js';
import type { RedisLink } from '../redis/link.js';
import type { Locks } from '../redis/locks.js';
import type { TokenStore } from '../redis/tokens.js';
import type { Logger } from '../request/log.js';
import { Meter } from '../telemetry/meter.js';
import type { Endpoints } from '../transport/endpoints.js';
import type { Consumer, Transport } from '../transport/transport.js';
import { Admitter } from './admit.js';
import { Claimer } from './claim.js';
import { Guards } from './guard/guards.js';
import { HandlerExecutor } from './handlers.js';
import { Leases } from './leases.js';
import { LineRunner } from './line-runner.js';
import { Scheduler } from './scheduler.js';
import { Settler } from './settle.js';
import { TransitionExecutor } from './transitions.js';
import { UserCode } from './user-code.js';
import { StepStore } from './workflow/step-store.js';
import { WorkflowExecutor } from './workflow/workflows.js';

// Left to recording, look-ups, leases and the sweeper, whatever the handlers do.
const RESERVED_CONNECTIONS = 2;

/** The outside world. Only Postgres is needed. */
export interface Adapters {
  postgres: Postgres;
  log: Logger;
  endpoints: Endpoints;
  transport?: Transport;
  redis?: RedisLink;
  locks?: Locks;
  cache?: ResultCache;
  channel?: Channel;
  tokenStore?: TokenStore;
}

export interface Pipeline extends Adapters {
  app: App;
  /** The app's, and those that a worker here was given, by name. */
  sources: Map<string, Source>;
  /** Those of the worker here, if there is one. */
  consumers: Set<Consumer>;
  meter: Meter;
  access: UserAccess;
  waiters: Waiters;
  lookup: Lookup;
  submitter: Submitter;
  publisher: Publisher;
  admitter: Admitter;
  scheduler: Scheduler;
  settler: Settler;
  tokens: Tokens;
  guards: Guards;
}

/** Joins the stages. Nothing runs until a request or a worker sets it going. */
export function assemble(app: App, adapters: Adapters): Pipeline {
  const { postgres, log, transport, locks, cache, channel } = adapters;
  const access = new UserAccess(postgres, app.drizzle);
  const meter = new Meter(app.name, app.commands);
  const recorder = new SharedRecorder(postgres, app, meter);
  const waiters = new Waiters(channel);
  const lookup = new Lookup(app, recorder, waiters, cache);
  const tokens = new Tokens(adapters.tokenStore);
  const submitter = new Submitter(app, recorder, lookup, waiters, tokens);
  const publisher = new Publisher(app, postgres, transport, log);

  const settler = new Settler(app, postgres, waiters, publisher, meter, log);
  const userCode = new UserCode(app, postgres, access, publisher, meter);
  const connections = new Slots(Math.max(1, postgres.driver.size - RESERVED_CONNECTIONS));
  const leases = new Leases(postgres, meter);
  const guards = new Guards({
    app,
    postgres,
    recorder,
    lookup,
    waiters,
    tokens,
    settler,
    leases,
    userCode,
    connections,
  });
  const workshop = { app, leaseMs: postgres.leaseMs, settler, userCode, connections, store: new StepStore(postgres) };
  const executors = {
    workflow: new WorkflowExecutor(workshop, postgres, leases),
    handler: new HandlerExecutor(app, settler, userCode),
    transition: new TransitionExecutor(app, settler, access),
  };
  const runner = new LineRunner(
    postgres,
    new Claimer(app, postgres, settler, meter),
    settler,
    executors,
    connections,
    log,
  );
  const scheduler = new Scheduler(app, postgres, runner, userCode, locks, meter);
  const admitter = new Admitter(app, recorder, scheduler, waiters, tokens, postgres.leaseMs, log);
  const sources = new Map(app.sources.map((source) => [source.name, source]));
  return {
    ...adapters,
    app,
    meter,
    consumers: new Set(),
    sources,
    access,
    waiters,
    lookup,
    submitter,
    publisher,
    admitter,
    scheduler,
    settler,
    tokens,
    guards,
  };
}
