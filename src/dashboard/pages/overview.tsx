import type { VNode } from 'preact';
import { call } from '../data/api.js';
import { about, between, counted, duration, number } from '../data/format.js';
import { useQuery } from '../data/query.js';
import { href } from '../data/route.js';
import type { Overview } from '../data/shapes.js';
import { Chart, type Measure, total } from '../parts/chart.js';
import { Card, Heading, Notice, Tabs } from '../parts/layout.js';
import { Loaded } from '../parts/states.js';
import { Backlogs, Pauses, Throttles } from './backlogs.js';
import { inboxCount, parkedCount } from './inbox.js';
import { Processes } from './processes.js';

const SPANS = new Map([
  ['10m', 600_000],
  ['1h', 3_600_000],
  ['6h', 21_600_000],
  ['24h', 86_400_000],
]);
const OUTCOMES: Measure[] = [
  { field: 'succeeded', name: 'succeeded', tone: 'busy' },
  { field: 'rejected', name: 'rejected', tone: 'bad' },
  { field: 'cancelled', name: 'cancelled', tone: 'plain' },
];
const DUPLICATES: Measure[] = [
  { field: 'duplicates', name: 'absorbed', tone: 'good' },
  { field: 'conflicts', name: 'reused ids', tone: 'bad' },
];
const TROUBLE: Measure[] = [
  { field: 'failed', name: 'failed tries', tone: 'plain' },
  { field: 'parked', name: 'parked', tone: 'warn' },
  { field: 'quarantined', name: 'quarantined', tone: 'bad' },
];

export function OverviewPage({ span = '1h' }: { span: string | undefined }): VNode {
  const spanMs = SPANS.get(span) ?? 3_600_000;
  const query = useQuery(span, () => call('overview', { spanMs }));
  const tabs = [...SPANS].map(([name, ms]) => ({
    name,
    href: href('overview', { span: name }),
    current: ms === spanMs,
  }));
  return (
    <>
      <Heading title="Overview">
        <Tabs label="Time span" tabs={tabs} />
      </Heading>
      <Loaded query={query}>
        {(overview) => (
          <>
            <Alarms overview={overview} />
            <Tiles overview={overview} spanMs={spanMs} />
            <Suspended overview={overview} />
            <Pauses overview={overview} />
            <Card
              title="Finished requests"
              tools={
                <span class="muted">
                  Each bar is {overview.stepMs % 60_000 ? `${overview.stepMs / 1000} s` : duration(overview.stepMs)}.
                  Counts are up to 10 s behind.
                </span>
              }
            >
              <Chart series={overview.series} measures={OUTCOMES} />
            </Card>
            <div class="columns small-charts">
              <Card title="Backlog">
                <Chart
                  series={overview.series}
                  level
                  measures={[{ field: 'backlog', name: 'waiting', tone: 'busy' }]}
                />
              </Card>
              <Card title="Duplicates">
                <Chart series={overview.series} measures={DUPLICATES} />
              </Card>
              <Card title="Trouble">
                <Chart series={overview.series} measures={TROUBLE} />
              </Card>
            </div>
            <div class="columns">
              <Backlogs overview={overview} />
              <Throttles overview={overview} />
            </div>
            <div class="columns">
              <Processes overview={overview} />
            </div>
          </>
        )}
      </Loaded>
    </>
  );
}

function Alarms({ overview }: { overview: Overview }): VNode {
  const count = inboxCount(overview);
  const doubts = overview.parked.in_doubt;
  return (
    <>
      {overview.workers.length === 0 && (
        <Notice tone="bad" title="No worker is running">
          <p>
            Requests are kept, and wait. Start one with <code>onceward work APP</code>.
          </p>
        </Notice>
      )}
      {count > 0 && (
        <Notice
          tone="warn"
          title={`${counted(count, 'thing needs', 'things need')} a person`}
          tools={
            <a class="button" href={href('inbox')}>
              Open the inbox
            </a>
          }
        >
          {doubts > 0 && (
            <p>{counted(doubts, 'request has', 'requests have')} a call that may or may not have happened.</p>
          )}
        </Notice>
      )}
    </>
  );
}

/** Null if any queue could not be counted. */
function unreadIn({ queues }: Overview): number | null {
  return queues.reduce<number | null>((sum, { unread }) => (sum === null || unread === null ? null : sum + unread), 0);
}

function Tiles({ overview, spanMs }: { overview: Overview; spanMs: number }): VNode {
  const { at, series, backlog, parked, workers } = overview;
  const unread = unreadIn(overview);
  const finished = total(series, 'succeeded', 'rejected', 'cancelled');
  const seconds = (Date.parse(at) - Date.parse(series[0]?.at ?? at)) / 1000;
  const [rate, unit] = finished >= seconds ? [finished / seconds, '/s'] : [(60 * finished) / seconds, '/min'];
  const tiles: [name: string, value: string, detail: string, link?: string][] = [
    ['Throughput', `${number(rate)}${unit}`, `${number(finished)} in ${duration(spanMs)}`, href('requests')],
    [
      'Backlog',
      `${number(backlog.count)}${unread === 0 ? '' : ' +'}`,
      [
        backlog.oldestAt && `${overview.backlogEstimated ? 'estimated, ' : ''}oldest ${between(backlog.oldestAt, at)}`,
        unread === null ? 'unread messages not known' : unread > 0 && `${number(unread)} unread in the queue`,
        !backlog.oldestAt && unread === 0 && `${about(overview.scheduled, overview.estimated)} scheduled`,
      ]
        .filter(Boolean)
        .join(', '),
      href('requests', { status: 'queued, not suspended' }),
    ],
    ['Duplicates absorbed', number(total(series, 'duplicates')), `in ${duration(spanMs)}`],
    ['Parked', number(parkedCount(overview)), `${number(parked.in_doubt)} in doubt`, href('inbox')],
    ['Quarantined', number(overview.quarantined), 'refused messages', href('quarantine')],
    [
      'Live workers',
      number(workers.length),
      `${counted(overview.running, 'request')} running${overview.lost > 0 ? `, ${number(overview.lost)} left by a lost worker` : ''}`,
    ],
  ];
  return (
    <ul class="tiles">
      {tiles.map(([name, value, detail, link]) => (
        <li key={name} class="card">
          {link ? <a href={link}>{name}</a> : <span>{name}</span>}
          <b>{value}</b>
          <span class="muted">{detail}</span>
        </li>
      ))}
    </ul>
  );
}

function Suspended({ overview: { suspended, behindSuspended, estimated } }: { overview: Overview }): VNode | null {
  const { time, signal, children } = suspended;
  const count = time + signal + children;
  if (count === 0) return null;
  return (
    <Notice
      tone="plain"
      title={`${estimated ? 'About ' : ''}${counted(count, 'workflow is', 'workflows are')} suspended`}
      tools={
        <a class="button" href={href('requests', { status: 'suspended' })}>
          List them
        </a>
      }
    >
      <p>
        {number(time)} for a time, {number(signal)} for a signal and {number(children)} for children.
        {behindSuspended > 0 && ` ${counted(behindSuspended, 'request waits', 'requests wait')} behind them.`} None of
        this is backlog.
      </p>
    </Notice>
  );
}
