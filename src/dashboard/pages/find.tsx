import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import { call } from '../data/api.js';
import { duration } from '../data/format.js';
import { useQuery } from '../data/query.js';
import { href, requestHref } from '../data/route.js';
import type { Findings } from '../data/shapes.js';
import { Card, Heading, Notice } from '../parts/layout.js';
import { QuarantineEntry } from '../parts/quarantine-entry.js';
import { RequestTable } from '../parts/request-table.js';
import { Empty, Loaded } from '../parts/states.js';
import { Scope } from '../parts/values.js';
import { useDashboard } from '../shell/context.js';

function countOf({ requests, expired, quarantined }: Findings): number {
  return requests.length + expired.length + quarantined.length;
}

/** Goes straight to a sole match, unless a link has named a `scope`: that must not open another scope's request. */
export function FindPage({ text, scope }: { text: string; scope?: string }): VNode {
  const query = useQuery(text, () => call('find', { requestId: text }));
  const only =
    scope === undefined && query.data && countOf(query.data) === 1 && !query.data.more.requests
      ? query.data.requests[0]
      : undefined;
  useEffect(() => {
    if (only) location.replace(requestHref(only));
  }, [only]);
  return <Loaded query={query}>{(found) => !only && <Report found={found} scope={scope} />}</Loaded>;
}

function Report({ found, scope }: { found: Findings; scope: string | undefined }): VNode {
  const { retention } = useDashboard().app;
  const { requestId, requests, expired, quarantined, more } = found;
  return (
    <>
      <Heading above="Everything known of the id" title={requestId} />
      {scope !== undefined && requests.length > 0 && requests.every((each) => each.scope !== scope) && (
        <Notice tone="warn" title="The scope of this link has no such request">
          <p>
            The link names the scope <Scope scope={scope} />. What is listed here belongs to others.
          </p>
        </Notice>
      )}
      {(more.requests || more.quarantined) && <Notice tone="plain" title="Only the newest matches are shown" />}
      {requests.length > 0 && (
        <Card
          title="Requests"
          hint={requests.length > 1 && 'Several scopes have used this id. Each is a request of its own.'}
        >
          <RequestTable requests={requests} />
        </Card>
      )}
      {expired.map(({ scope }) => (
        <Notice key={scope} tone="plain" title="This request finished, and its result has expired">
          <p>
            Scope: <Scope scope={scope} />. Results are kept for {duration(retention.resultMs)}. The id is still
            remembered, so a duplicate gets <code>RESULT_EXPIRED</code> and does not run.
          </p>
        </Notice>
      ))}
      {quarantined.length > 0 && (
        <Card
          title="Refused and quarantined"
          hint={
            requests.length + expired.length > 0
              ? 'These messages carried the id too.'
              : quarantined.some(({ state }) => state === 'admitted')
                ? 'A message carried this id. It was admitted under another, or has been forgotten since.'
                : 'A message carried this id, but never became a request. Nothing ran.'
          }
        >
          <ul>
            {quarantined.map((entry) => (
              <QuarantineEntry key={entry.id} entry={entry} />
            ))}
          </ul>
        </Card>
      )}
      {countOf(found) === 0 && (
        <div class="card">
          <Empty icon="search" title="No scope knows this id">
            Ids match exactly, case included. The request may never have arrived, may still be unread in a queue, or may
            have been forgotten {duration(retention.tombstoneMs)} after it expired.{' '}
            <a href={href('requests', { entity: requestId })}>Look for it as an entity.</a>
          </Empty>
        </div>
      )}
    </>
  );
}
