import { setMaxListeners } from 'node:events';
import type { Admitter } from '../accept/admit.js';
import { Receiver } from '../accept/receiver.js';
import type { Subscriptions } from '../accept/subscriptions.js';
import type { Ticker } from '../accept/ticks/ticker.js';
import type { App } from '../define/app.js';
import type { Health, Worker } from '../define/once.js';
import { hasSignals } from '../define/signals.js';
import type { Source } from '../define/sources.js';
import { EventDispatcher, watchOutbox } from '../events/dispatcher.js';
import { within } from '../flow/deadline.js';
import { keepReportingWorker } from '../operate/presence.js';
import { Liveness } from '../schedule/liveness.js';
import type { Notices } from '../schedule/notices.js';
import type { AdmissionPolicy } from '../schedule/policy.js';
import type { Scheduler } from '../schedule/scheduler.js';
import type { Supersessions } from '../schedule/supersessions.js';
import { Sweeper } from '../schedule/sweeper.js';
import type { Takeover } from '../schedule/takeover.js';
import type { Throttles } from '../schedule/throttles.js';
import type { Settler } from '../settle/settler.js';
import type { Streaks } from '../telemetry/failure-streak.js';
import type { Adapters } from './adapters.js';
import type { Wakeups } from './wakeups.js';

// A stop takes this long on top of the drain, for acknowledging deliveries and handing work back.
const WIND_DOWN_MS = 4000;
const SIGN_OFF_MS = 300;

/** The stages that a worker feeds. They exist with no worker too, since `execute` and `guard` use them. */
export interface WorkerParts {
  admitter: Admitter;
  subscriptions: Subscriptions;
  policy: AdmissionPolicy;
  scheduler: Scheduler;
  throttles: Throttles;
  notices: Notices;
  supersessions: Supersessions;
  settler: Settler;
  streaks: Streaks;
  wakeups: Wakeups;
  ticker: Ticker;
  takeover: Takeover;
}

/** Starts the loops of a worker: its consumers, its sweeper, its event dispatchers and its reports. */
export async function startWorker(
  app: App,
  { postgres, transport, endpoints, log, ticksByHand, holder, clientConfig }: Adapters,
  {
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
  }: WorkerParts,
  { drainMs, sources }: { drainMs: number; sources: readonly Source[] },
  health: () => Promise<Health>,
): Promise<Worker> {
  await ticker.prepare();
  const stopping = new AbortController();
  // Every loop, sink and waiting decode listens to it.
  setMaxListeners(0, stopping.signal);
  const receiver = new Receiver(app, admitter, scheduler, stopping.signal, streaks);
  const sweeper = new Sweeper(app, postgres, policy, scheduler, notices, supersessions, streaks);
  const dispatchers = await Promise.all(
    app.sinks.map(async (sink) => new EventDispatcher(app.name, sink, await endpoints.sender(sink), postgres, streaks)),
  );
  const wakeDispatchers = (): void => {
    for (const { wakeup } of dispatchers) wakeup.notify();
  };

  // The liveness connection is open from before the first request is taken until the last has been let go.
  const drained = new AbortController();
  let watching: Promise<void> | undefined;
  if (clientConfig) {
    const liveness = new Liveness(app.name, holder, clientConfig, postgres.leaseMs, takeover, streaks, log);
    await new Promise<void>((onTried) => {
      watching = liveness.run(drained.signal, onTried);
    });
  }

  policy.startWorking();
  throttles.setWorking(true);
  // Listening costs a connection, and only a signal wakes a workflow from a process that has no worker.
  if ([...app.commands.values()].some(hasSignals)) notices.listen();
  wakeups
    .on('requestDue', sweeper.sweepWithin)
    .on('backlogGrew', sweeper.reconsider)
    .on('eventsStored', wakeDispatchers);
  const loops = [
    sweeper.run(stopping.signal),
    ...(ticksByHand ? [] : [ticker.run(stopping.signal)]),
    keepReportingWorker(app, postgres, settler, streaks, stopping.signal),
    watchOutbox(app.name, dispatchers, postgres, streaks, stopping.signal),
    ...dispatchers.map((dispatcher) => dispatcher.run(stopping.signal)),
  ];

  const stop = async (): Promise<void> => {
    stopping.abort();
    wakeups
      .off('requestDue', sweeper.sweepWithin)
      .off('backlogGrew', sweeper.reconsider)
      .off('eventsStored', wakeDispatchers);
    throttles.setWorking(false);
    const ending = Promise.all([scheduler.drain(drainMs), subscriptions.closeAll(), ...loops]);
    // With Postgres stalled, nothing can be handed back. Other workers' sweepers then find the requests when they are due.
    await within(drainMs + WIND_DOWN_MS, 'Stopping', ending).catch(() => undefined);
    drained.abort();
    if (watching) await within(SIGN_OFF_MS, 'Signing off', watching).catch(() => undefined);
    log.info({ app: app.name }, 'worker stopped');
  };
  try {
    if (transport) subscriptions.add(await transport.consume(receiver.receive));
    for (const source of new Map([...app.sources, ...sources].map((each) => [each.name, each])).values()) {
      subscriptions.add(await endpoints.consume(source, receiver.receiveFrom(source)), source);
    }
  } catch (error) {
    await stop();
    throw error;
  }
  log.info({ app: app.name, commands: app.commands.size }, 'worker started');

  let stopped: Promise<void> | undefined;
  return {
    async health() {
      const own = stopped ? ['The worker is stopping.'] : subscriptions.problems();
      const problems = [...(await health()).problems, ...own];
      return { ready: problems.length === 0, problems };
    },
    stop() {
      stopped ??= stop();
      return stopped;
    },
  };
}
