import { Gauge, Registry } from 'prom-client';
import type { Subscriptions } from '../accept/subscriptions.js';
import type { Postgres } from '../adapters/postgres/postgres.js';
import type { App } from '../define/app.js';
import type { Standing, ThrottleUse } from '../define/overview.js';
import { within } from '../flow/deadline.js';
import type { Streaks } from '../telemetry/failure-streak.js';
import type { Meter } from '../telemetry/meter.js';
import { readCurrentState } from './overview.js';
import { readScheduleGauges } from './schedule-metrics.js';

const SCRAPE_DEADLINE_MS = 3000;

/** The text of a scrape. It answers while Postgres or Kafka is down too, since that is when it is needed. */
export async function readMetrics(
  app: App,
  postgres: Postgres,
  meter: Meter,
  subscriptions: Subscriptions,
  streaks: Streaks,
): Promise<string> {
  const orNothing = <Value>(work: Promise<Value>): Promise<Value | undefined> =>
    within(SCRAPE_DEADLINE_MS, 'Reading gauges', work).catch(() => undefined);
  const [state, schedules = '', ...lags] = await Promise.all([
    orNothing(readCurrentState(app, postgres)),
    orNothing(readScheduleGauges(app, postgres)),
    ...subscriptions.readLags().map(orNothing),
  ]);
  const kafkaLag = lags.flatMap((lag) => lag ?? []).map(({ records, ...labels }): Reading => [labels, records]);
  const failing = streaks.failing().map(({ loop, forMs }): Reading => [{ loop }, forMs / 1000]);
  return `${await meter.registry.metrics()}\n${await gaugeText(app.name, state, kafkaLag, failing)}${schedules}`;
}

type Reading = [labels: Record<string, string>, value: number];

const THROTTLE_GAUGES: [name: string, help: string, read: (use: ThrottleUse, at: Date) => number | undefined][] = [
  ['turns', "Turns in the present span of the throttle's rate.", ({ rate }) => rate?.used],
  ['turns_limit', 'The most turns that a span may hold.', ({ rate }) => rate?.count],
  ['running', 'Turns that are running.', ({ concurrency }) => concurrency?.running],
  ['running_limit', 'The most turns that may run at once.', ({ concurrency }) => concurrency?.limit],
  ['waiting', 'Requests that wait for the throttle.', ({ waiting }) => waiting],
  [
    'paused_seconds',
    'What is left of a wait that a provider has asked for.',
    ({ pausedUntil }, at) => Math.max(0, Number(pausedUntil ?? at) - Number(at)) / 1000,
  ],
];

/** The state that all processes share, as Prometheus text. Without it, the text says only that Postgres is down. */
function gaugeText(app: string, state: Standing | undefined, kafkaLag: Reading[], failing: Reading[]): Promise<string> {
  const registry = new Registry();
  registry.setDefaultLabels({ app });
  const gauge = (name: string, help: string, readings: number | Reading[]): void => {
    const all: Reading[] = typeof readings === 'number' ? [[{}, readings]] : readings;
    if (!all[0]) return;
    const metric = new Gauge({
      name: `onceward_${name}`,
      help,
      labelNames: Object.keys(all[0][0]),
      registers: [registry],
    });
    for (const [labels, value] of all) metric.set(labels, value);
  };
  gauge('postgres_up', 'Whether this process could read Postgres for this scrape.', state ? 1 : 0);
  gauge('kafka_lag', "Records that this worker's groups have not committed.", kafkaLag);
  gauge('failing_seconds', 'How long a loop of this process has been failing.', failing);
  if (!state) return registry.metrics();

  const { at, backlog, parked, sinks } = state;
  const ageOf = (since: Date | null): number => (since ? Math.max(0, Number(at) - Number(since)) / 1000 : 0);
  const bySink = (read: (sink: Standing['sinks'][number]) => number): Reading[] =>
    sinks.map((sink) => [{ sink: sink.name }, read(sink)]);
  gauge('backlog', 'Requests that could run and are not running yet.', backlog.count);
  gauge('backlog_age_seconds', 'How long the oldest of them has been ready.', ageOf(backlog.oldestAt));
  gauge('throttled', "Requests that wait for a throttle's turn.", state.throttled.count);
  gauge('paused', 'Requests that could run, but for a pause.', state.paused.count);
  gauge('pauses', 'Pauses that are in force.', state.pauses.total);
  gauge('estimated', 'Whether a gauge comes from a sample.', [
    [{ gauge: 'backlog' }, Number(state.backlogEstimated)],
    [{ gauge: 'throttled' }, Number(state.throttled.estimated)],
    [{ gauge: 'paused' }, Number(state.paused.estimated)],
    [{ gauge: 'scheduled' }, Number(state.estimated)],
  ]);
  // The label is a rank, since the names of the largest scopes would in time make a series for every tenant.
  const backlogs = state.scopes.map((scope) => scope.backlog).sort((a, b) => b - a);
  gauge(
    'scope_backlog',
    'The backlogs of the scopes in which most requests wait, largest first.',
    backlogs.map((count, index) => [{ rank: String(index + 1) }, count]),
  );
  for (const [name, help, read] of THROTTLE_GAUGES) {
    const readings = state.throttles.flatMap((use): Reading[] => {
      const value = read(use, at);
      return value === undefined ? [] : [[{ throttle: use.name }, value]];
    });
    gauge(`throttle_${name}`, help, readings);
  }
  gauge('scheduled', 'Requests that wait for their scheduled time or for a retry.', state.scheduled);
  gauge(
    'suspended',
    'Workflows that wait, by what they wait for.',
    Object.entries(state.suspended).map(([what, count]) => [{ for: what }, count]),
  );
  gauge('behind_suspended', 'Requests that wait for a suspended workflow of their entity.', state.behindSuspended);
  gauge(
    'parked',
    'Requests that wait for a person.',
    Object.entries(parked).map(([reason, count]) => [{ reason }, count]),
  );
  gauge('quarantined', 'Messages that wait in quarantine.', state.quarantined);
  gauge('workers', 'Workers that reported in the last 30 s.', state.workers.length);
  gauge(
    'sink_backlog',
    'Events that a sink has not taken.',
    bySink(({ waiting }) => waiting),
  );
  gauge(
    'sink_backlog_age_seconds',
    'The age of the oldest of them.',
    bySink(({ oldestAt }) => ageOf(oldestAt)),
  );
  return registry.metrics();
}
