import { EXECUTE_WAIT_MS } from '../accept/execute-route.js';
import type { Route } from '../accept/route.js';
import { connectionOf } from '../adapters/orms/connection.js';
import { asRefusal } from '../adapters/postgres/faults.js';
import { readSetting } from '../adapters/postgres/server-info.js';
import type { Admin, RescheduleOptions } from '../define/admin.js';
import { type App, isApp } from '../define/app.js';
import type { Database, OuterTransaction } from '../define/database.js';
import { type Command, checkWhole } from '../define/definition.js';
import type { Token } from '../define/guard.js';
import type {
  ExecuteOptions,
  FollowOptions,
  Health,
  LookupOptions,
  MigrateOptions,
  Once,
  ServeAdminOptions,
  ServeOptions,
  Server,
  SubmitOptions,
  WatchTokenOptions,
  Worker,
  WorkOptions,
} from '../define/once.js';
import type { Schedules } from '../define/schedule-api.js';
import type { SignalOptions, SignalReceipt } from '../define/signals.js';
import type { AnyGuardOptions, GuardedWork } from '../execute/guard/executor.js';
import { within } from '../flow/deadline.js';
import { currentFrame, detached } from '../flow/frames.js';
import { createAdmin } from '../operate/admin.js';
import { logFindings, runAppChecks } from '../operate/doctor/app-checks.js';
import { checkEncoding } from '../operate/doctor/postgres.js';
import { notFound, OncewardError, SetupError } from '../request/errors.js';
import { checkKnownId, checkScope, type Identity } from '../request/identity.js';
import { describeError } from '../request/log.js';
import type { Receipt, RequestRecord } from '../request/record.js';
import { checkWatchTtl } from '../results/follow-tokens.js';
import { type ConnectOptions, type OpenAdapters, openAdapters } from './adapters.js';
import { Calls } from './calls.js';
import { migrate } from './database-schema.js';
import { checkMachines } from './distribution.js';
import { Maintenance } from './maintenance.js';
import { Readiness } from './readiness.js';
import { Servers } from './servers.js';
import { settings } from './settings.js';
import { shutDown } from './shutdown.js';
import { type Entrances, wire } from './wiring.js';
import { startWorker } from './worker.js';

const HEALTH_DEADLINE_MS = 2000;

/** Connects an app to its servers. It starts no worker and no server. */
export async function connect(app: App, options: ConnectOptions = {}): Promise<Once> {
  if (!isApp(app)) throw new SetupError('connect takes the result of defineApp.');
  const adapters = await openAdapters(app, options);
  await warnOfEncoding(adapters);
  // The overloads of `Once` only add types to the same methods.
  return new Connection(app, adapters) as unknown as Once;
}

async function warnOfEncoding({ postgres, log }: OpenAdapters): Promise<void> {
  const encoding = await readSetting(postgres, 'server_encoding').catch(() => undefined);
  const check = encoding && checkEncoding(encoding);
  if (check && check.status !== 'ok') log.warn({ encoding }, `${check.detail} ${check.remedy}`);
}

/** What `connect` returns. The testing kit makes its own, on adapters that it can crash. */
export class Connection {
  readonly db: Database;
  readonly admin: Admin;
  readonly schedules: Schedules;
  private readonly stages: Entrances;
  private readonly maintenance: Maintenance;
  private readonly readiness: Readiness;
  private worker: Promise<Worker> | undefined;
  private readonly servers: Servers;
  private appChecked = false;
  private closing: Promise<void> | undefined;
  private readonly calls: Calls;

  constructor(
    private readonly app: App,
    private readonly adapters: OpenAdapters,
  ) {
    this.stages = wire(app, adapters);
    this.maintenance = new Maintenance(app, adapters.postgres, this.stages.meter, adapters.log, this.stages.streaks);
    this.readiness = new Readiness(adapters.postgres, this.stages.streaks);
    this.db = this.stages.userDatabase.db;
    this.calls = new Calls(adapters.postgres, this.stages.userDatabase, adapters.log);
    this.servers = new Servers(app, this as unknown as Once, adapters.log);
    this.schedules = this.stages.admin.schedules.forApp(this.calls.withCallersText);
    this.admin = createAdmin(app, adapters.postgres, this.stages.admin, this.calls.withCallersText);
  }

  readonly migrate = (options?: MigrateOptions): Promise<void> =>
    this.calls.run(() => migrate(this.app, this.adapters.postgres, this.adapters.log, options));

  readonly submit = (command: Command | string, input: unknown, options: SubmitOptions): Promise<Receipt> => {
    // A handler that waits for the queue could wait for the very slots and connections that it and its like hold.
    const runsHere = options?.waitMs && !options.runAt && this.stages.worker.policy.working && currentFrame();
    return runsHere
      ? this.sendHere(command, input, options)
      : this.send(command, input, options ?? {}, this.stages.publisher);
  };

  readonly execute = async (command: Command | string, input: unknown, options: ExecuteOptions): Promise<Receipt> => {
    const { requestId, scope, signal, traceparent, waitMs = EXECUTE_WAIT_MS } = options ?? {};
    const receipt = await this.sendHere(command, input, { requestId, scope, signal, traceparent, waitMs });
    this.maintenance.startPurging();
    return receipt;
  };

  readonly reschedule = async (requestId: string, options: RescheduleOptions): Promise<RequestRecord> => {
    const identity = this.identify(requestId, options ?? {});
    return this.calls.withCallersText(() => this.stages.admin.actions.reschedule(identity, options ?? {}));
  };

  readonly lookup = async (...given: unknown[]): Promise<RequestRecord | undefined> => {
    const command = typeof given[0] === 'object' ? (given.shift() as Command | null) : undefined;
    const [requestId, options = {}] = given as [unknown, LookupOptions?];
    const identity = this.identify(requestId, options);
    const record = await this.calls.whenReady((installation) =>
      this.stages.lookup.get(identity, installation, options),
    );
    return command && record?.command !== command.name ? undefined : record;
  };

  readonly follow = (...given: unknown[]): AsyncGenerator<RequestRecord, void> => {
    const command = typeof given[0] === 'object' ? (given.shift() as Command | null) : null;
    return this.followRequest(command, ...(given as [unknown, FollowOptions?]));
  };

  readonly issueWatchToken = async (requestId: string, options: WatchTokenOptions = {}): Promise<Token> => {
    const identity = this.identify(requestId, options);
    const ttlMs = checkWatchTtl(options.ttlMs);
    return this.calls.whenReady(() => this.stages.watchTokens.issue(identity, ttlMs));
  };

  readonly sendSignal = async (
    workflow: Command,
    name: string,
    value: unknown,
    options: SignalOptions & { tx?: OuterTransaction },
  ): Promise<SignalReceipt> => {
    const { signals } = this.stages;
    const signal = await signals.check(workflow, name, value, options);
    const { tx } = options;
    return this.calls.withCallersText(() => (tx ? signals.sendIn(connectionOf(tx), signal) : signals.send(signal)), tx);
  };

  readonly guard = async (options: AnyGuardOptions, work: GuardedWork): Promise<unknown> => {
    const { guards } = this.stages;
    const submission = guards.check(options);
    return this.calls.whenReady((installation) => {
      this.maintenance.startPurging();
      return guards.guard(submission, installation, options, work);
    });
  };

  readonly issueToken = async (options: { scope?: string } = {}): Promise<Token> =>
    this.stages.tokens.issue(checkScope(options.scope, this.app.requireScope));

  readonly work = (options: WorkOptions = {}): Promise<Worker> =>
    this.calls.run(async () => {
      const drainMs = checkWhole('drainMs', options.drainMs ?? settings.drainMs(), 0);
      await this.calls.ready();
      await checkMachines(this.adapters.postgres, this.app, this.stages.userDatabase);
      if (this.worker) throw new SetupError('This connection has a worker already. Stop it, or connect again.');
      const starting = detached(() =>
        startWorker(
          this.app,
          this.adapters,
          this.stages.worker,
          { drainMs, sources: options.sources ?? [] },
          this.health,
        ),
      );
      this.worker = starting;
      const forget = (): void => {
        if (this.worker === starting) this.worker = undefined;
      };
      starting.catch(forget);
      const worker = await starting;
      this.logAppChecks();
      this.maintenance.startPurging();
      return { health: worker.health, stop: () => worker.stop().then(forget) };
    });

  readonly serve = (options: ServeOptions = {}): Promise<Server> =>
    this.startServer(() =>
      this.servers.startApi(options, (token) => this.calls.whenReady(() => this.stages.watchTokens.verify(token))),
    );

  readonly serveAdmin = (options: ServeAdminOptions = {}): Promise<Server> => {
    const health = async (): Promise<Health> => ((await this.worker?.catch(() => undefined)) ?? this).health();
    return this.startServer(() => this.servers.startAdmin(options, health));
  };

  readonly health = async (): Promise<Health> => {
    try {
      const answer = this.calls.ready().then(() => this.readiness.problems());
      const problems = await within(HEALTH_DEADLINE_MS, 'Reaching Postgres', answer);
      return { ready: problems.length === 0, problems };
    } catch (error) {
      return { ready: false, problems: [error instanceof SetupError ? error.message : describeError(error)] };
    }
  };

  readonly close = (): Promise<void> => {
    const { adapters, stages, servers, calls, maintenance } = this;
    this.closing ??= shutDown({ adapters, stages, servers, calls, maintenance, worker: () => this.worker });
    return this.closing;
  };

  /** Throws if the caller is inside one of this connection's transactions on PGlite, where a call would wait for ever. */
  refuseReentry(): void {
    this.stages.userDatabase.refuseReentry();
  }

  /** Makes the worker look for due requests now, as it must when the testing kit has moved their times. */
  sweepNow(): void {
    this.stages.worker.wakeups.emit('requestDue', 0);
    this.stages.worker.throttles.lookNow();
  }

  /** Records the ticks that are due at this time of the testing kit's clock, and tells whether any were. */
  fireSchedulesAt(time: number): Promise<boolean> {
    return this.stages.worker.ticker.fireAt(time);
  }

  /** The testing kit skips no time while this is true. */
  get hasTurnsToReport(): boolean {
    return this.stages.worker.throttles.hasTurnsToReport;
  }

  private identify(requestId: unknown, { scope }: { scope?: string | undefined }): Identity {
    return { requestId: checkKnownId(requestId), scope: checkScope(scope, this.app.requireScope) };
  }

  private async *followRequest(
    command: Command | null,
    requestId: unknown,
    options: FollowOptions = {},
  ): AsyncGenerator<RequestRecord, void> {
    const identity = this.identify(requestId, options);
    const records = await this.calls.whenReady(async () => this.stages.following.follow(identity, options.signal));
    try {
      for await (const record of records) {
        if (command && record.command !== command.name) throw notFound();
        yield record;
      }
    } catch (error) {
      throw asRefusal(error);
    }
  }

  private async startServer(start: () => Promise<Server>): Promise<Server> {
    if (this.closing) throw new OncewardError('UNAVAILABLE', 'This connection is closed.');
    const server = await start();
    this.logAppChecks();
    return server;
  }

  /** Runs the app's checks once for each connection, in the background, so that a slow one does not delay the start. */
  private logAppChecks(): void {
    if (this.appChecked) return;
    this.appChecked = true;
    void detached(() => runAppChecks(this.app.checks ?? [], this.db)).then((findings) => {
      if (!this.calls.closed) logFindings(findings, this.adapters.log);
    });
  }

  private sendHere(command: Command | string, input: unknown, options: SubmitOptions): Promise<Receipt> {
    const { timeoutMs = 0 } = this.app.commands.get(typeof command === 'string' ? command : command?.name) ?? {};
    const route = this.stages.executeRoute(!options.signal && (options.waitMs ?? 0) >= timeoutMs);
    return this.send(command, input, options, route).finally(() => route.end());
  }

  private async send(
    command: Command | string,
    input: unknown,
    options: SubmitOptions,
    route: Route,
  ): Promise<Receipt> {
    const { submitter } = this.stages;
    const submission = submitter.check(command, input, options);
    return this.calls.whenReady(
      (installation) => submitter.submit(submission, installation, options, route),
      options.tx,
    );
  }
}
