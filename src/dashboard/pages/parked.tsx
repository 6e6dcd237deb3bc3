import type { VNode } from 'preact';
import { BulkButton } from '../actions/bulk.js';
import { ActionButtons } from '../actions/request-actions.js';
import { call } from '../data/api.js';
import { counted, number } from '../data/format.js';
import { useQuery } from '../data/query.js';
import { href } from '../data/route.js';
import { type BulkTarget, keyOf, type ParkedGroup, type Request } from '../data/shapes.js';
import { KeptNote } from '../parts/kept-note.js';
import { Card } from '../parts/layout.js';
import { RequestLink } from '../parts/request-table.js';
import { Loaded } from '../parts/states.js';
import { Time } from '../parts/values.js';

const ONE_BY_ONE = {
  in_doubt: ['In doubt', 'Something may or may not have happened outside. Ask the provider, then resolve.'],
  kept: ['Kept parked', 'Someone chose not to let these run. Read the note, then abandon or redrive each by itself.'],
} as const;
const STOPPED = ['Stopped trying', 'Out of attempts, or past a deadline. Fix the cause, then redrive.'] as const;
const UNHANDLED = [
  'No worker can run them',
  'Their command is missing, or their input no longer validates. Deploy, then redrive.',
] as const;
const SHOWN = 20;

/** The parked requests that no bulk action includes, since each needs a decision of its own. */
export function OneByOne({ group, count }: { group: keyof typeof ONE_BY_ONE; count: number }): VNode {
  const filter = group === 'kept' ? { kept: true } : { reason: group, kept: false };
  const query = useQuery(group, () => call('list', { status: 'parked', ...filter, limit: SHOWN }));
  const [title, hint] = ONE_BY_ONE[group];
  const all = href('requests', { status: group === 'kept' ? 'parked, kept' : 'parked, in doubt' });
  return (
    <Card title={`${title} · ${number(count)}`} hint={hint}>
      <Loaded query={query}>
        {({ items, next }) => (
          <ul>
            {items.map((request) => (
              <ParkedRequest key={keyOf(request)} request={request} />
            ))}
            {next && (
              <li class="item">
                <div class="muted">These are the newest {number(items.length)}.</div>
                <a href={all}>List them all</a>
              </li>
            )}
          </ul>
        )}
      </Loaded>
    </Card>
  );
}

/** The other parked requests, by command and cause. There are `count` in all. */
export function ByCause({ count }: { count: number }): VNode {
  const query = useQuery('causes', () => call('bulk.groups', {}));
  return (
    <Loaded query={query}>
      {(groups) => (
        <>
          {groups.length > 1 && (
            <div class="row spread">
              <span class="muted">{counted(count, 'parked request')} can be handled together.</span>
              <BulkButtons filter={{}} of="every group" />
            </div>
          )}
          {groups.map((group) => (
            <Group key={`${group.reason} ${group.command}`} group={group} />
          ))}
        </>
      )}
    </Loaded>
  );
}

function BulkButtons({ filter, of, begun }: { filter: BulkTarget['filter']; of: string; begun?: boolean }): VNode {
  return (
    <div class="row">
      <BulkButton target={{ action: 'redrive', filter }} label={`Redrive ${of}`} />
      {!begun && <BulkButton target={{ action: 'cancel', filter }} label={`Cancel ${of}`} />}
    </div>
  );
}

function Group({ group: { reason, command, count, causes } }: { group: ParkedGroup }): VNode {
  const [title, hint] = reason === 'unhandled' ? UNHANDLED : STOPPED;
  const others = count - causes.reduce((sum, cause) => sum + cause.count, 0);
  const begun = causes.every(({ oldest }) => oldest.begun);
  const tools = (causes.length > 1 || others > 0) && (
    <BulkButtons filter={{ reason, command }} of={`all ${number(count)}`} begun={begun} />
  );
  return (
    <Card title={`${title}: ${command} · ${number(count)}`} hint={hint} tools={tools}>
      <ul>
        {causes.map(({ cause, count, oldest }) =>
          count === 1 ? (
            <ParkedRequest key={keyOf(oldest)} request={oldest} />
          ) : (
            <li key={cause} class="item">
              <div>
                <p class="clipped">
                  <b>{counted(count, 'request')}</b> with an error like: {oldest.lastError ?? 'none'}
                </p>
                <p class="muted">
                  The oldest is <RequestLink request={oldest} />, of <Time at={oldest.createdAt} exact />.
                </p>
              </div>
              <BulkButtons filter={{ reason, command, cause }} of={`these ${number(count)}`} begun={oldest.begun} />
            </li>
          ),
        )}
        {count > causes.length && (
          <li class="item">
            <div class="muted">
              {others > 0 && `${counted(others, 'more has another cause', 'more have other causes')}.`}
            </div>
            <a href={href('requests', { status: 'parked', command })}>List the parked requests of {command}</a>
          </li>
        )}
      </ul>
    </Card>
  );
}

function ParkedRequest({ request }: { request: Request }): VNode {
  return (
    <li class="item">
      <div>
        <p class="row">
          <RequestLink request={request} />
          <span class="muted">
            {request.command} ·{' '}
            {request.scope && (
              <>
                <bdi>{request.scope}</bdi> ·{' '}
              </>
            )}
            <Time at={request.createdAt} exact />
          </span>
        </p>
        {request.kept ? (
          <p>
            <KeptNote kept={request.kept} />
          </p>
        ) : (
          <p class="clipped">{request.lastError}</p>
        )}
      </div>
      <ActionButtons request={request} />
    </li>
  );
}
