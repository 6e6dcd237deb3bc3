import type { TargetedSubmitEvent, VNode } from 'preact';
import { tidied } from '../../request/pasted.js';
import { FireDialog } from '../actions/fire.js';
import { call } from '../data/api.js';
import { useQuery } from '../data/query.js';
import { go, href, type Params, requestHref } from '../data/route.js';
import type { Schedule } from '../data/shapes.js';
import { Heading, Table } from '../parts/layout.js';
import { Pager } from '../parts/pager.js';
import { Empty, Loaded } from '../parts/states.js';
import { Badge, Scope, Status, Time } from '../parts/values.js';
import { useDashboard } from '../shell/context.js';

function LastTick({ schedule: { lastTick, scope } }: { schedule: Schedule }): VNode {
  if (!lastTick) return <span class="muted">none yet</span>;
  const time = <Time at={lastTick.scheduledFor} exact />;
  if (lastTick.status === null) return time;
  return (
    <>
      <Status status={lastTick.status} /> <a href={requestHref({ requestId: lastTick.requestId, scope })}>{time}</a>
    </>
  );
}

function ScheduleRow({ schedule }: { schedule: Schedule }): VNode {
  const { openDialog } = useDashboard();
  const { name, scope, command, cron, timeZone, nextTickAt, problem } = schedule;
  return (
    <tr>
      <td>
        <b>{name}</b>
      </td>
      <td>
        <Scope scope={scope} />
      </td>
      <td>
        <a href={href('requests', { command, scope })}>{command}</a>
      </td>
      <td>
        <code>{cron}</code> <span class="muted">{timeZone}</span>
      </td>
      <td>
        <LastTick schedule={schedule} />
      </td>
      <td>
        <Time at={nextTickAt} exact /> {problem && <Badge tone="warn">cannot fire</Badge>}
        {problem && <p class="muted">{problem}</p>}
      </td>
      <td>
        <button type="button" data-row onClick={() => openDialog(<FireDialog schedule={schedule} />)}>
          Fire now
        </button>
      </td>
    </tr>
  );
}

export function SchedulesPage({ params }: { params: Params }): VNode {
  const { scope, cursor } = params;
  const query = useQuery(href('schedules', params), () => call('schedules.list', { scope, cursor, limit: 50 }));
  const filter = (event: TargetedSubmitEvent<HTMLFormElement>): void => {
    event.preventDefault();
    go('schedules', { scope: tidied(String(new FormData(event.currentTarget).get('scope'))) || undefined });
  };
  return (
    <>
      <Heading title="Schedules">
        <form key={scope} onSubmit={filter}>
          <input name="scope" type="search" aria-label="Scope" placeholder="Only this scope" defaultValue={scope} />
        </form>
      </Heading>
      <Loaded query={query}>
        {({ items, next }) => (
          <>
            <div class="card">
              {items.length > 0 ? (
                <Table stacked columns={['Schedule', 'Scope', 'Command', 'When', 'Last tick', 'Next tick', 'Action']}>
                  {items.map((schedule) => (
                    <ScheduleRow key={`${schedule.name} ${schedule.scope}`} schedule={schedule} />
                  ))}
                </Table>
              ) : (
                <Empty icon="schedules" title="No schedules">
                  A schedule appears here once it is put, or once a worker that defines it has started.
                </Empty>
              )}
            </div>
            <Pager page="schedules" params={params} next={next} />
          </>
        )}
      </Loaded>
    </>
  );
}
