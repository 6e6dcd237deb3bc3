import type { VNode } from 'preact';
import { HIDDEN } from '../../request/hide.js';
import { between, number, relative } from '../data/format.js';
import { href, requestHref } from '../data/route.js';
import { keyOf, type Request } from '../data/shapes.js';
import { Table } from './layout.js';
import { Scope, Status, Time } from './values.js';

export function RequestLink({ request }: { request: Pick<Request, 'requestId' | 'scope'> }): VNode {
  return (
    <a class="id" href={requestHref(request)} data-row>
      {request.requestId}
    </a>
  );
}

export function EntityLink({ request: { entity, scope } }: { request: Request }): VNode | null {
  if (entity?.includes(HIDDEN)) return <span class="muted">{entity}</span>;
  return entity === null ? null : <a href={href('requests', { entity, scope })}>{entity}</a>;
}

function WaitsUntil({ suspended }: { suspended: NonNullable<Request['suspended']> }): VNode {
  return (
    <span class="muted">
      {suspended.for === 'children' ? (
        ` ${number(suspended.children.finished)} of ${number(suspended.children.total)} final`
      ) : (
        <>
          {' ends '}
          <Time at={suspended.until} />
        </>
      )}
    </span>
  );
}

export function RequestTable({ requests }: { requests: Request[] }): VNode {
  return (
    <div class="request-table">
      <Table columns={['Request', 'Status', 'Command', 'Scope', 'Entity', 'Accepted', 'Took']}>
        {requests.map((request) => (
          <tr key={keyOf(request)}>
            <td>
              <RequestLink request={request} />
            </td>
            <td>
              <Status {...request} />
              {request.error && <code> {request.error.code}</code>}
              {request.suspended && <WaitsUntil suspended={request.suspended} />}
            </td>
            <td>{request.command}</td>
            <td>
              <Scope scope={request.scope} />
            </td>
            <td class="soft">
              <EntityLink request={request} />
            </td>
            <td class="muted" title={relative(request.createdAt)}>
              <Time at={request.createdAt} exact />
            </td>
            <td class="muted">{request.finishedAt && between(request.createdAt, request.finishedAt)}</td>
          </tr>
        ))}
      </Table>
    </div>
  );
}
