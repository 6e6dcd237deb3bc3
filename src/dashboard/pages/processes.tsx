import type { VNode } from 'preact';
import { between, number } from '../data/format.js';
import type { Overview } from '../data/shapes.js';
import { Card, Table } from '../parts/layout.js';
import { Badge } from '../parts/values.js';

/** The workers, the queues that they read and the sinks that they write. */
export function Processes({ overview: { at, workers, sinks, queues } }: { overview: Overview }): VNode {
  return (
    <>
      {workers.length > 0 && (
        <Card title="Workers">
          <Table stacked columns={['Name', 'Commands', 'Up for', 'Last seen']}>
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
      {queues.length > 0 && (
        <Card title="Queues" hint="Another producer's message counts as backlog only once a worker has read it.">
          <Table stacked columns={['Name', 'Unread']}>
            {queues.map(({ name, unread }, place) => (
              <tr key={`${name} ${place}`}>
                <td class="id">{name}</td>
                <td>{unread === null ? <span class="muted">not known here</span> : number(unread)}</td>
              </tr>
            ))}
          </Table>
        </Card>
      )}
      {sinks.length > 0 && (
        <Card title="Sinks">
          <Table stacked columns={['Name', 'State', 'Events waiting', 'Oldest']}>
            {sinks.map(({ name, waiting, oldestAt, failing, orphaned }) => (
              <tr key={name}>
                <td class="id">{name}</td>
                <td>
                  {failing.length > 0 ? (
                    <Badge tone="bad">{orphaned ? 'no worker has it' : 'failing'}</Badge>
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
