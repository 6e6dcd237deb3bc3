import type { VNode } from 'preact';
import { call } from '../data/api.js';
import { useQuery } from '../data/query.js';
import { href, type Params } from '../data/route.js';
import { Heading, Tabs } from '../parts/layout.js';
import { Pager } from '../parts/pager.js';
import { QuarantineEntry } from '../parts/quarantine-entry.js';
import { Empty, Loaded } from '../parts/states.js';

const STATES = ['waiting', 'admitted', 'discarded'] as const;

export function QuarantinePage({ params }: { params: Params }): VNode {
  const state = STATES.find((known) => known === params.state) ?? 'waiting';
  const query = useQuery(href('quarantine', params), () =>
    call('quarantine.list', { state, limit: 25, cursor: params.cursor }),
  );
  const tabs = STATES.map((name) => ({ name, href: href('quarantine', { state: name }), current: name === state }));
  return (
    <>
      <Heading title="Quarantine">
        <Tabs label="State" tabs={tabs} />
      </Heading>
      <Loaded query={query}>
        {({ items, next }) => (
          <>
            <div class="card">
              {items.length > 0 ? (
                <ul>
                  {items.map((entry) => (
                    <QuarantineEntry key={entry.id} entry={entry} />
                  ))}
                </ul>
              ) : (
                <Empty icon="inbox" title={`No ${state} messages`}>
                  A message comes here if it is unreadable, is invalid or reuses an id.
                </Empty>
              )}
            </div>
            <Pager page="quarantine" params={params} next={next} />
          </>
        )}
      </Loaded>
    </>
  );
}
