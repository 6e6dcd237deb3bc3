import type { VNode } from 'preact';
import { call } from '../data/api.js';
import { between, counted, duration, number } from '../data/format.js';
import { useQuery } from '../data/query.js';
import { href } from '../data/route.js';
import type { Overview } from '../data/shapes.js';
import { Chart, type Measure, total } from '../parts/chart.js';
import { Card, Heading, Notice, Table, Tabs } from '../parts/layout.js';
import { Loaded } from '../parts/states.js';
import { Badge } from '../parts/values.js';
import { Backlogs, Pauses, Throttles } from './backlogs.js';
import { inboxCount, parkedCount } from './inbox.js';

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
                  Each bar is {overview.stepMs % 60_000 ? `${overview.stepMs / 1000} s` : duration(overview.stepMs)}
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

function Tiles({ overview, spanMs }: { overview: Overview; spanMs: number }): VNode {
  const { at, series, backlog, parked, workers } = overview;
  const finished = total(series, 'succeeded', 'rejected', 'cancelled');
  const seconds = (Date.parse(at) - Date.parse(series[0]?.at ?? at)) / 1000;
  const [rate, unit] = finished >= seconds ? [finished / seconds, '/s'] : [(60 * finished) / seconds, '/min'];
  const tiles: [name: string, value: string, detail: string, link?: string][] = [
    ['Throughput', `${number(rate)}${unit}`, `${number(finished)} in ${duration(spanMs)}`, href('requests')],
    [
      'Backlog',
      number(backlog.count),
      backlog.oldestAt
        ? `${overview.backlogEstimated ? 'estimated, ' : ''}oldest ${between(backlog.oldestAt, at)}`
        : `${number(overview.scheduled)} scheduled`,
      href('requests', { status: 'queued, not suspended' }),
    ],
    ['Duplicates absorbed', number(total(series, 'duplicates')), `in ${duration(spanMs)}`],
    ['Parked', number(parkedCount(overview)), `${number(parked.in_doubt)} in doubt`, href('inbox')],
    ['Quarantined', number(overview.quarantined), 'refused messages', href('quarantine')],
    ['Live workers', number(workers.length), `${counted(overview.running, 'request')} running`],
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

function Processes({ overview: { at, workers, sinks } }: { overview: Overview }): VNode {
  return (
    <>
      {workers.length > 0 && (
        <Card title="Workers">
          <Table columns={['Name', 'Commands', 'Up for', 'Last seen']}>
            {workers.map(({ name, commands, startedAt, seenAt }) => (
              <tr key={name + startedAt}>
                <td class="id">{name}</td>
                <td title={commands.join(', ')}>{commands.length}</td>
                <td>{between(startedAt, at)}</td>
                <td class="muted">{between(seenAt, at)} ago</td>
              </tr>
            ))}
          </Table>
        </Card>
      )}
      {sinks.length > 0 && (
        <Card title="Sinks">
          <Table columns={['Name', 'State', 'Events waiting', 'Oldest']}>
            {sinks.map(({ name, waiting, oldestAt, failing }) => (
              <tr key={name}>
                <td class="id">{name}</td>
                <td>
                  {failing.length > 0 ? (
                    <Badge tone="bad">failing</Badge>
                  ) : waiting > 0 ? (
                    <Badge tone="busy">behind</Badge>
                  ) : (
                    <Badge tone="good">up to date</Badge>
                  )}
                </td>
                <td>{number(waiting)}</td>
                <td class="muted">{oldestAt && between(oldestAt, at)}</td>
              </tr>
            ))}
          </Table>
        </Card>
      )}
    </>
  );
}
