import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { call } from '../data/api.js';
import { number } from '../data/format.js';
import { useQuery } from '../data/query.js';
import { type History, type Identity, identityOf, keyOf, type Relative } from '../data/shapes.js';
import { Card } from '../parts/layout.js';
import { RequestLink } from '../parts/request-table.js';
import { Loaded } from '../parts/states.js';
import { Scope, Status } from '../parts/values.js';

const STATUS_ORDER = ['parked', 'running', 'queued', 'rejected', 'cancelled', 'succeeded', 'expired'] as const;
const PAGE = 25;

/** One relative. It opens to show its own children, or for a parent, its own parents. */
function Branch({
  relative,
  scope,
  towards,
}: {
  relative: Relative;
  scope: string;
  towards: 'parents' | 'children';
}): VNode {
  const [open, setOpen] = useState(false);
  const canOpen = towards === 'parents' || (relative.hasChildren && relative.status !== 'expired');
  return (
    <li>
      <div class="row">
        {canOpen && (
          <button
            type="button"
            class="quiet"
            aria-expanded={open}
            aria-label={`The ${towards} of ${relative.requestId}`}
            onClick={() => setOpen(!open)}
          >
            {open ? '▾' : '▸'}
          </button>
        )}
        <RequestLink request={relative} />
        <Status {...relative} />
        <span class="muted">
          {relative.command} · <bdi>{relative.step}</bdi>
          {relative.scope !== scope && (
            <>
              {' '}
              · scope <Scope scope={relative.scope} />
            </>
          )}
          {!relative.awaited && ' · not awaited'}
          {relative.joined && ' · joined'}
        </span>
      </div>
      {open && (towards === 'children' ? <ChildPages parent={relative} /> : <Ancestors child={relative} />)}
    </li>
  );
}

function Branches({
  relatives,
  ...rest
}: {
  relatives: Relative[];
  scope: string;
  towards: 'parents' | 'children';
}): VNode {
  return (
    <ul class="tree">
      {relatives.map((relative) => (
        <Branch key={`${keyOf(relative)} ${relative.step}`} relative={relative} {...rest} />
      ))}
    </ul>
  );
}

function Ancestors({ child }: { child: Identity }): VNode {
  const query = useQuery(keyOf(child), () => call('history', identityOf(child)));
  return (
    <Loaded query={query}>
      {({ parents }) =>
        parents.total === 0 ? (
          <p class="tree muted">It has no parent.</p>
        ) : (
          <Branches relatives={parents.items} scope={child.scope} towards="parents" />
        )
      }
    </Loaded>
  );
}

/** One page at a time, so that 10,000 children cost no more than 25. */
function ChildPages({ parent, status }: { parent: Identity; status?: string | undefined }): VNode {
  const [cursors, setCursors] = useState<string[]>([]);
  const cursor = cursors.at(-1);
  const query = useQuery(`${keyOf(parent)} ${status} ${cursor}`, () =>
    call('children', { ...identityOf(parent), status, cursor, limit: PAGE }),
  );
  const before = cursors.length * PAGE;
  return (
    <Loaded query={query}>
      {({ items, next }) => (
        <>
          <Branches relatives={items} scope={parent.scope} towards="children" />
          {(cursor ?? next) && (
            <div class="row tree">
              <span class="muted">
                {items.length > 0 ? `${number(before + 1)} to ${number(before + items.length)}` : 'There are no more.'}
              </span>
              {cursor && (
                <button type="button" onClick={() => setCursors(cursors.slice(0, -1))}>
                  Previous
                </button>
              )}
              {next && (
                <button type="button" onClick={() => setCursors([...cursors, next])}>
                  Next
                </button>
              )}
            </div>
          )}
        </>
      )}
    </Loaded>
  );
}

export function Parents({
  parents: { items, total },
  scope,
}: Pick<History, 'parents'> & { scope: string }): VNode | null {
  if (total === 0) return null;
  return (
    <Card
      title={total === 1 ? 'Parent' : `Parents · ${number(total)}`}
      hint={total > items.length && `These are ${items.length} of them.`}
    >
      <Branches relatives={items} scope={scope} towards="parents" />
    </Card>
  );
}

export function Children({
  parent,
  list: { total, counts },
}: {
  parent: Identity;
  list: History['children'];
}): VNode | null {
  const [chosen, setChosen] = useState<(typeof STATUS_ORDER)[number]>();
  if (total === 0) return null;
  const present = STATUS_ORDER.filter((status) => counts[status]);
  const status = present.find((each) => each === chosen);
  const summary = present.map((each) => `${number(counts[each] ?? 0)} ${each}`);
  const tools = present.length > 1 && (
    <select
      class="narrow"
      aria-label="Which children"
      onChange={({ currentTarget }) => setChosen(present.find((each) => each === currentTarget.value))}
    >
      <option value="">parked and unfinished first</option>
      {present.map((each) => (
        <option key={each} selected={each === status}>
          {each}
        </option>
      ))}
    </select>
  );
  return (
    <Card title={`Children · ${number(total)}`} hint={`${summary.join(', ')}.`} tools={tools}>
      <ChildPages key={`${keyOf(parent)} ${status}`} parent={parent} status={status} />
    </Card>
  );
}
