import type { VNode } from 'preact';
import { SkipDialog } from '../actions/skip.js';
import { call } from '../data/api.js';
import { counted, number } from '../data/format.js';
import { useQuery } from '../data/query.js';
import { href } from '../data/route.js';
import type { Overview, Sink } from '../data/shapes.js';
import { Card, Heading } from '../parts/layout.js';
import { QuarantineEntry } from '../parts/quarantine-entry.js';
import { RequestLink } from '../parts/request-table.js';
import { Empty, Loaded } from '../parts/states.js';
import { useDashboard } from '../shell/context.js';
import { ByCause, OneByOne } from './parked.js';

const REASONS = ['in_doubt', 'exhausted', 'unhandled'] as const;

export function parkedCount({ parked }: Overview): number {
  return REASONS.reduce((sum, reason) => sum + parked[reason], 0);
}

export function inboxCount(overview: Overview): number {
  return (
    parkedCount(overview) + overview.quarantined + overview.sinks.filter(({ failing }) => failing.length > 0).length
  );
}

export function InboxPage(): VNode {
  const query = useQuery('inbox', () => call('overview', { spanMs: 10_000 }));
  return (
    <>
      <Heading title="Inbox">
        <a href={href('quarantine')}>All of quarantine</a>
      </Heading>
      <Loaded query={query}>
        {(overview) => (
          <>
            {inboxCount(overview) === 0 && (
              <div class="card">
                <Empty icon="good" title="Nothing needs a person">
                  Calls in doubt, parked requests, refused messages and failing sinks appear here.
                </Empty>
              </div>
            )}
            <ParkedGroups overview={overview} />
            {overview.quarantined > 0 && <QuarantineGroup count={overview.quarantined} />}
            {overview.sinks.map((sink) => sink.failing.length > 0 && <FailingSink key={sink.name} sink={sink} />)}
          </>
        )}
      </Loaded>
    </>
  );
}

function ParkedGroups({ overview: { parked, kept } }: { overview: Overview }): VNode {
  const keptCount = REASONS.reduce((sum, reason) => sum + kept[reason], 0);
  const inDoubt = parked.in_doubt - kept.in_doubt;
  const others = parked.exhausted + parked.unhandled - kept.exhausted - kept.unhandled;
  return (
    <>
      {inDoubt > 0 && <OneByOne group="in_doubt" count={inDoubt} />}
      {others > 0 && <ByCause count={others} />}
      {keptCount > 0 && <OneByOne group="kept" count={keptCount} />}
    </>
  );
}

function QuarantineGroup({ count }: { count: number }): VNode {
  const query = useQuery('quarantine', () => call('quarantine.list', { state: 'waiting', limit: 10 }));
  return (
    <Card
      title={`Quarantined · ${number(count)}`}
      hint="These messages could not become requests. Nothing of them ran."
      tools={
        query.data?.next && (
          <a class="button" href={href('quarantine')}>
            See all
          </a>
        )
      }
    >
      <Loaded query={query}>
        {({ items }) => (
          <ul>
            {items.map((entry) => (
              <QuarantineEntry key={entry.id} entry={entry} />
            ))}
          </ul>
        )}
      </Loaded>
    </Card>
  );
}

function FailingSink({ sink: { name, waiting, failing, failingCount, orphaned } }: { sink: Sink }): VNode {
  const { openDialog } = useDashboard();
  const [title, advice] = orphaned
    ? [`No worker has the sink ${name}`, 'Nothing sends them. Declare a sink of that name again, or skip them.']
    : [
        `The sink ${name} is failing`,
        "Each is tried until it is taken, and holds back its entity's later events. Fix the receiver, or skip what it will never take.",
      ];
  return (
    <Card title={title} hint={`${counted(waiting, 'event waits', 'events wait')}. ${advice}`}>
      <ul>
        {failing.map((event) => (
          <li key={event.eventId} class="item">
            <div>
              <p class="row">
                <RequestLink request={event} />
                <span class="muted">
                  <bdi>{event.type}</bdi> · {counted(event.attempts, 'try', 'tries')}
                </span>
              </p>
              <p class="clipped">{event.error}</p>
            </div>
            <button type="button" onClick={() => openDialog(<SkipDialog sink={name} event={event} />)}>
              Skip
            </button>
          </li>
        ))}
        {failingCount > failing.length && (
          <li class="item muted">
            These are the first {failing.length} of {number(failingCount)}.
          </li>
        )}
      </ul>
    </Card>
  );
}
