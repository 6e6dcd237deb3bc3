import type { VNode } from 'preact';
import { BulkButton } from '../actions/bulk.js';
import { call } from '../data/api.js';
import { counted, duration } from '../data/format.js';
import { useQuery } from '../data/query.js';
import { href, type Params } from '../data/route.js';
import type { Bodies } from '../data/shapes.js';
import { Heading, Notice } from '../parts/layout.js';
import { Pager } from '../parts/pager.js';
import { RequestTable } from '../parts/request-table.js';
import { Empty, Loaded } from '../parts/states.js';
import { useDashboard } from '../shell/context.js';
import { Filters, STATUS_CHOICES } from './filters.js';

export function RequestsPage({ params }: { params: Params }): VNode {
  const { app } = useDashboard();
  const { command, entity, scope, status, since, until, cursor } = params;
  const chosen = { command, entity, scope, status, since, until };
  const filtered = Object.values(chosen).some((value) => value !== undefined);
  const filter = { ...chosen, ...STATUS_CHOICES.get(status ?? '') };
  const query = useQuery(href('requests', params), () => call('list', { ...filter, cursor }));
  const backwards = Date.parse(until ?? '') <= Date.parse(since ?? '');
  return (
    <>
      <Heading title="Requests">{filtered && <a href={href('requests')}>Clear filters</a>}</Heading>
      <Filters key={href('requests', chosen)} filter={chosen} />
      {backwards && <Notice tone="warn" title="The range ends before it starts, so nothing can match" />}
      {entity !== undefined && (
        <Notice tone="plain" title="This is not all that has changed the entity">
          <p>
            These requests ran in its line. One of another entity may have written to it too, such as a refund of this
            payment, an order that debited this wallet, or a transfer to it.
          </p>
        </Notice>
      )}
      {status === 'running' && (
        <Notice tone="plain" title="A handler or a transition keeps the status queued while it runs">
          <p>Look for those under that status, where they are marked as running.</p>
        </Notice>
      )}
      <Loaded query={query}>
        {({ items, next }) => (
          <>
            {items.length > 0 && <Summary choice={status} filter={filter} />}
            <div class="card">
              {items.length > 0 ? (
                <RequestTable requests={items} />
              ) : filtered ? (
                <Empty icon="search" title="No request matches">
                  Filters match exactly, and finished requests are listed for {duration(app.retention.resultMs)}.
                  {entity && ' An entity is its whole name, such as order:42.'}
                </Empty>
              ) : (
                <Empty icon="requests" title="No requests yet">
                  They appear here as they arrive, by HTTP, a queue or the library.
                </Empty>
              )}
            </div>
            <Pager page="requests" params={params} next={next} />
          </>
        )}
      </Loaded>
    </>
  );
}

/** How many match, and what can be done to them all. */
function Summary({ choice, filter }: { choice: string | undefined; filter: Bodies['count'] }): VNode {
  const { data, problem } = useQuery(JSON.stringify(filter), () => call('count', filter));
  const { command, entity, scope, status, since, until } = filter;
  const same = { command, entity, scope, status, since, until };
  const mayCancel = choice === 'parked' || choice === 'queued' || choice === 'queued, not suspended';
  return (
    <div class="row spread">
      <span class="muted">
        {problem
          ? 'They could not be counted.'
          : data
            ? `${data.more ? 'More than ' : ''}${counted(data.count, 'request')}`
            : 'Counting…'}
      </span>
      <div class="row">
        {choice === 'parked' && <BulkButton target={{ action: 'redrive', filter: same }} />}
        {mayCancel && <BulkButton target={{ action: 'cancel', filter: same }} />}
      </div>
    </div>
  );
}
