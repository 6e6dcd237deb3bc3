import { EventEmitter } from 'node:events';
import { Admitter } from '../accept/admit.js';
import { ChildRecorder } from '../accept/children.js';
import { ExecuteRoute } from '../accept/execute-route.js';
import { Guards } from '../accept/guard-calls.js';
import { GuardClaims } from '../accept/guard-claim.js';
import { OneCommitRecorder } from '../accept/one-commit-recorder.js';
import { Publisher } from '../accept/publisher.js';
import { SharedRecorder } from '../accept/recorder.js';
import { Signals } from '../accept/signals.js';
import { Submitter } from '../accept/submit.js';
import { Subscriptions } from '../accept/subscriptions.js';
import { TickRecorder } from '../accept/ticks/recorder.js';
import { ScheduleStore } from '../accept/ticks/store.js';
import { Ticker } from '../accept/ticks/ticker.js';
import { Tokens } from '../accept/tokens.js';
import { UserDatabase } from '../adapters/drizzle/user-database.js';
import type { App } from '../define/app.js';
import { connectionOwnerOf } from '../define/kinds.js';
import { TransactionContexts } from '../execute/context.js';
import type { Executors } from '../execute/executor.js';
import { GuardExecutor } from '../execute/guard/executor.js';
import { HandlerExecutor } from '../execute/handler/executor.js';
import { SharedExecutor } from '../execute/handler/shared-executor.js';
import { RunningCode } from '../execute/running-code.js';
import { TransitionExecutor } from '../execute/transition/executor.js';
import { WorkflowExecutor } from '../execute/workflow/executor.js';
import { StepStore } from '../execute/workflow/step-store.js';
import { DATABASE_CLOCK } from '../flow/clock.js';
import { ConnectionLimit } from '../flow/connection-limit.js';
import { Actions } from '../operate/actions.js';
import type { AdminParts } from '../operate/admin.js';
import { BulkActions } from '../operate/bulk.js';
import type { CheckCallValue } from '../operate/call-values.js';
import { callValueCheck, describeCallValue } from '../operate/call-values.js';
import { Doctor } from '../operate/doctor/doctor.js';
import { LateAnswers } from '../operate/late-answers.js';
import { readMetrics } from '../operate/metrics.js';
import { PauseActions } from '../operate/pauses.js';
import { QuarantineActions } from '../operate/quarantine.js';
import { resolveCall } from '../operate/resolve-call.js';
import { ScheduleCalls } from '../operate/schedules.js';
import { readUnread } from '../operate/unread.js';
import { Following } from '../results/follow.js';
import { WatchTokens } from '../results/follow-tokens.js';
import { Lookup } from '../results/lookup.js';
import { Waiters } from '../results/waiters.js';
import { Claimer } from '../schedule/claims.js';
import { FailedRuns } from '../schedule/failed-runs.js';
import { Leases } from '../schedule/leases.js';
import { LineReleases } from '../schedule/line-releases.js';
import { LineRunner } from '../schedule/line-runner.js';
import type { LocalWorker } from '../schedule/local-worker.js';
import { Notices } from '../schedule/notices.js';
import { OneCommitRunner } from '../schedule/one-commit.js';
import { AdmissionPolicy } from '../schedule/policy.js';
import { ReadAhead } from '../schedule/read-ahead.js';
import { Scheduler } from '../schedule/scheduler.js';
import { supersedeChecksOf } from '../schedule/superseded-sql.js';
import { Supersessions } from '../schedule/supersessions.js';
import { Takeover } from '../schedule/takeover.js';
import { Throttles } from '../schedule/throttles.js';
import type { AfterCommit } from '../settle/reporter.js';
import { CommitReporter } from '../settle/reporter.js';
import { Settler } from '../settle/settler.js';
import { Streaks } from '../telemetry/failure-streak.js';
import { Meter } from '../telemetry/meter.js';
import type { Adapters } from './adapters.js';
import { databaseSchema } from './database-schema.js';
import type { Wakeups } from './wakeups.js';
import type { WorkerParts } from './worker.js';

/** The stages that callers of one connection use. They never see each other through this object. */
export interface Entrances {
  userDatabase: UserDatabase;
  meter: Meter;
  streaks: Streaks;
  submitter: Submitter;
  publisher: Publisher;
  executeRoute(waitsToTheEnd: boolean): ExecuteRoute;
  guards: Guards;
  signals: Signals;
  tokens: Tokens;
  lookup: Lookup;
  waiters: Waiters;
  following: Following;
  watchTokens: WatchTokens;
  admin: AdminParts;
  worker: WorkerParts;
}

/** Builds the stages, and gives each what it needs. Nothing runs until a request or a worker starts it. */
export function wire(app: App, adapters: Adapters): Entrances {
  const { postgres, log, endpoints, redis, locks, clock = DATABASE_CLOCK } = adapters;
  const { leaseMs } = postgres;
  const wakeups: Wakeups = new EventEmitter();
  const meter = new Meter(app.name, app.commands);
  const streaks = new Streaks(log);
  const policy = new AdmissionPolicy(app.commands.values(), postgres.driver.size);

  const waiters = new Waiters(adapters.channel);
  const lookup = new Lookup(app, postgres, waiters, adapters.cache, meter);

  const localWorker: LocalWorker = {
    isWorking: () => policy.working,
    takesOver: (line) => policy.takesOver(line),
    offer: (line, arrived) => wakeups.emit('lineReady', line, { arrived }),
  };
  const publisher = new Publisher(app, postgres, adapters.transport, localWorker, meter, streaks);
  const tokens = new Tokens(adapters.tokenStore, adapters.maxTokens);
  const children = new ChildRecorder(app, publisher, clock, meter);
  const notices = new Notices(app.name, postgres, localWorker, adapters.wokenChannel, waiters);

  const afterCommit: AfterCommit = {
    requestDue: (inMs) => wakeups.emit('requestDue', inMs),
    eventsStored: () => wakeups.emit('eventsStored'),
    noticesStored: () => notices.deliverSoon(),
    superseded: () => wakeups.emit('superseded'),
    childRecorded: (child) => {
      if (child.supersedes) wakeups.emit('superseded');
      publisher.publish(child);
    },
  };
  const signals = new Signals(app, postgres, afterCommit.noticesStored);
  const reporter = new CommitReporter(waiters, afterCommit, meter, log);
  const settler = new Settler(app, postgres, reporter, supersedeChecksOf(app));
  const supersessions = new Supersessions(app, postgres, reporter, afterCommit.requestDue, log);
  wakeups.on('superseded', supersessions.tryApply);
  const recorder = new SharedRecorder(postgres, app, lookup, meter, supersessions.tryApply);
  const submitter = new Submitter(app, recorder, lookup, waiters, tokens, adapters.callersClock ?? clock);

  const connections = new ConnectionLimit(postgres.driver.size, [...app.commands.values()].map(connectionOwnerOf));
  const userDatabase = new UserDatabase(postgres, connections, log, app.drizzle);
  const runningCode = new RunningCode();
  const contexts = new TransactionContexts(
    app,
    postgres,
    userDatabase,
    {
      recordChild: children.recordOne,
      sendSignal: async (transaction, ...signal) => signals.sendIn(transaction, await signals.check(...signal)),
      resolveCall: (transaction, identity, options) => resolveCall(transaction, app, identity, options, checkCallValue),
    },
    clock,
  );
  const throttles = new Throttles(
    app,
    postgres,
    policy,
    (line, hints) => wakeups.emit('lineReady', line, hints),
    (line): boolean => scheduler.has(line),
    streaks,
    log,
  );
  const store = new StepStore(postgres);
  const lateAnswers = new LateAnswers(app, postgres, afterCommit.requestDue, log);
  const workflows = new WorkflowExecutor(
    {
      app,
      leaseMs,
      hasRivals: !postgres.driver.embedded,
      settler,
      runningCode,
      contexts,
      connections,
      store,
      turns: throttles,
      clock,
      recordChildren: children.recordAwaited,
      announce: (request) => waiters.announce([request]),
      recordLateAnswer: lateAnswers.record,
    },
    postgres,
  );
  const checkCallValue: CheckCallValue = callValueCheck(app, workflows);
  const handlers = new HandlerExecutor(app, runningCode, contexts);
  const executors: Executors = {
    handler: handlers,
    shared: new SharedExecutor(app, handlers, runningCode, contexts, meter),
    transition: new TransitionExecutor(app, userDatabase, clock, runningCode, contexts),
    steps: workflows,
  };
  const guardExecutor = new GuardExecutor(app, leaseMs, settler, contexts, connections, clock);

  const leases = new Leases(postgres, meter, streaks);
  const failedRuns = new FailedRuns(streaks, leaseMs);
  const claimer = new Claimer(app, postgres, settler, clock, meter, adapters.holder);
  const runner = new LineRunner(app, leaseMs, claimer, leases, executors, settler, connections, failedRuns, throttles);
  const releases = new LineReleases(postgres, locks, failedRuns, () => wakeups.emit('backlogGrew'));
  // PGlite has one session, so a read would only wait for the handlers.
  const readAhead = postgres.driver.embedded ? undefined : new ReadAhead(postgres, meter);
  const scheduler = new Scheduler(
    app,
    leaseMs,
    policy,
    locks,
    releases,
    readAhead,
    runner,
    throttles,
    runningCode,
    meter,
  );
  wakeups.on('lineReady', (line, hints) => scheduler.offer(line, hints));

  const oneCommitRunner = new OneCommitRunner(app, policy, scheduler, executors, settler, connections);
  const oneCommit = new OneCommitRecorder(recorder, oneCommitRunner, log);
  const admitter = new Admitter(app, recorder, oneCommit, scheduler, waiters, tokens, leaseMs, log);
  const guards = new Guards(
    app,
    new GuardClaims(app, postgres, recorder, tokens),
    leases,
    guardExecutor,
    lookup,
    waiters,
  );
  const subscriptions = new Subscriptions(app.sources);
  const takeover = new Takeover(
    app,
    postgres,
    locks,
    scheduler,
    releases,
    (dead) => subscriptions.redeliver(dead),
    log,
  );
  const scheduleStore = new ScheduleStore(app, clock);
  const ticks = new TickRecorder(app, postgres, meter, log, afterCommit.requestDue);
  const ticker = new Ticker(app, postgres, scheduleStore, ticks, clock, streaks, log);

  return {
    userDatabase,
    meter,
    streaks,
    submitter,
    publisher,
    executeRoute: (waitsToTheEnd) => new ExecuteRoute(scheduler, postgres, waitsToTheEnd ? oneCommit : undefined),
    guards,
    signals,
    tokens,
    lookup,
    waiters,
    following: new Following(postgres, new Lookup(app, postgres, waiters, undefined, meter), waiters, streaks),
    watchTokens: new WatchTokens(app.name, postgres),
    admin: {
      actions: new Actions(
        app,
        postgres,
        reporter,
        afterCommit.requestDue,
        checkCallValue,
        adapters.callersClock ?? clock,
      ),
      pauses: new PauseActions(app, postgres, afterCommit.requestDue, log),
      quarantine: new QuarantineActions(app, postgres, admitter, subscriptions, meter),
      schedules: new ScheduleCalls(app, postgres, scheduleStore, ticks, clock, ticker.lookNow),
      doctor: new Doctor(
        app,
        postgres,
        databaseSchema,
        { redis, bullmqQueue: adapters.bullmqQueue, probeKafka: () => endpoints.probeKafka() },
        subscriptions,
        streaks,
        userDatabase.db,
      ),
      unread: () => {
        const { bullmqQueue, kafkaTopic } = adapters;
        const name = bullmqQueue ?? kafkaTopic;
        const own = name === undefined ? undefined : ({ kind: bullmqQueue ? 'bullmq' : 'kafka', name } as const);
        return readUnread(app, { redis, own }, subscriptions);
      },
      bulk: new BulkActions(app, postgres, reporter),
      describeCallValue: (identity, step) => describeCallValue(app, postgres, workflows, identity, step),
      metrics: () => readMetrics(app, postgres, meter, subscriptions, streaks),
    },
    worker: {
      admitter,
      subscriptions,
      policy,
      scheduler,
      throttles,
      notices,
      supersessions,
      settler,
      streaks,
      wakeups,
      ticker,
      takeover,
    },
  };
}
