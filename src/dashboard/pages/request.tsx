import type { VNode } from 'preact';
import { call } from '../data/api.js';
import { isGuard } from '../data/available-actions.js';
import { between } from '../data/format.js';
import { useQuery } from '../data/query.js';
import { href } from '../data/route.js';
import { type History, type Identity, keyOf } from '../data/shapes.js';
import { Card, Facts, Heading } from '../parts/layout.js';
import { EntityLink } from '../parts/request-table.js';
import { Loaded } from '../parts/states.js';
import { Copyable, Json, Scope, Status, Time } from '../parts/values.js';
import { FindPage } from './find.js';
import { Children, Parents } from './relatives.js';
import { StatusNotice } from './status-notice.js';
import { Timeline } from './timeline.js';

/** A request has no history if it has expired, or if its id is known only from quarantine or in another scope. */
type Lookup = { kind: 'found'; history: History } | { kind: 'no_history' };

function refreshMs(lookup: Lookup | undefined): number {
  if (lookup?.kind !== 'found' || !lookup.history.waiting) return 5000;
  // Each refresh looks at every child.
  return lookup.history.children.total > 1000 ? 5000 : 1000;
}

export function RequestPage(identity: Identity): VNode {
  const { requestId, scope } = identity;
  const load = async (): Promise<Lookup> => {
    const { items } = await call('list', { requestId, scope, limit: 1 });
    if (items.length === 0) return { kind: 'no_history' };
    return { kind: 'found', history: await call('history', { requestId, scope }) };
  };
  const query = useQuery(keyOf(identity), load, refreshMs);
  return (
    <Loaded query={query}>
      {(lookup) =>
        lookup.kind === 'found' ? (
          <RequestDetails history={lookup.history} />
        ) : (
          <FindPage text={requestId} scope={scope} />
        )
      }
    </Loaded>
  );
}

/** A request that goes on after being parked counts its attempts afresh. A guard never does. */
function wasRestarted({ request, timeline }: History): boolean {
  const events = timeline.map(({ event }) => event);
  const wentOn = events.includes('parked') && ['queued', 'running', 'succeeded'].includes(request.status);
  return !isGuard(request) && (wentOn || events.includes('redriven'));
}

function RequestDetails({ history }: { history: History }): VNode {
  const { request, input } = history;
  const { requestId, command, scope, createdAt, finishedAt } = request;
  return (
    <>
      <Heading above={command} title={requestId}>
        <Status {...request} />
      </Heading>
      <div aria-live="polite">
        <StatusNotice history={history} />
      </div>
      <div class="request-columns">
        <div class="stack">
          <Parents parents={history.parents} scope={scope} />
          <Card title="Timeline">
            <Timeline history={history} />
          </Card>
          <Children parent={request} list={history.children} />
        </div>
        <div class="stack">
          {request.progress !== undefined && (
            <Card title="Progress">
              <Json value={request.progress} />
            </Card>
          )}
          <Card title="Details">
            <Facts
              facts={{
                'Request id': <Copyable what="request id" text={requestId} />,
                Scope: (
                  <a href={href('requests', { scope })}>
                    <Scope scope={scope} />
                  </a>
                ),
                Command: <a href={href('requests', { command })}>{command}</a>,
                Entity: request.entity !== null && <EntityLink request={request} />,
                Attempts: `${request.attempts}${wasRestarted(history) ? ', since it was last restarted' : ''}`,
                Accepted: <Time at={createdAt} exact />,
                Took: finishedAt && between(createdAt, finishedAt),
              }}
            />
          </Card>
          <Card title="Input">
            <Json value={input} />
          </Card>
          {request.status === 'succeeded' && (
            <Card title="Result">
              <Json value={request.result} />
            </Card>
          )}
          {request.status === 'rejected' && (
            <Card title="Rejection">
              <Json value={request.error} />
            </Card>
          )}
        </div>
      </div>
    </>
  );
}
