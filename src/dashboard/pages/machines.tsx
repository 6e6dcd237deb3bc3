import type { VNode } from 'preact';
import { useId, useMemo, useState } from 'preact/hooks';
import { diagramOf, LINE_HEIGHT } from '../data/diagram.js';
import { href } from '../data/route.js';
import type { Machine } from '../data/shapes.js';
import { Card, Heading, Table } from '../parts/layout.js';
import { Empty } from '../parts/states.js';
import { useDashboard } from '../shell/context.js';

export function MachinesPage(): VNode {
  const { machines, commands } = useDashboard().app;
  return (
    <>
      <Heading title="State machines" />
      {machines.map((machine) => (
        <MachineCard key={machine.name} machine={machine} />
      ))}
      {machines.length === 0 && (
        <div class="card">
          <Empty icon="machines" title="This app declares no state machine">
            One made with <code>defineMachine</code> is drawn here from its definition.
          </Empty>
        </div>
      )}
      <Card title="Commands">
        <Table stacked columns={['Name', 'Kind', 'What it does']}>
          {commands.map(({ name, kind, description, machine, event }) => (
            <tr key={name}>
              <td>
                <a class="id" href={href('requests', { command: name })} data-row>
                  {name}
                </a>
              </td>
              <td>{kind}</td>
              <td class="muted prose">{description ?? (machine && `Applies ${event} to a ${machine}.`)}</td>
            </tr>
          ))}
        </Table>
      </Card>
    </>
  );
}

function MachineCard({ machine }: { machine: Machine }): VNode {
  const [highlighted, setHighlighted] = useState<string>();
  return (
    <Card
      title={machine.name}
      hint="Point at an event in the table to follow it. No event leaves a state with a heavy outline."
    >
      <div class="scroll">
        <Drawing machine={machine} highlighted={highlighted} />
      </div>
      <Table stacked columns={['Event', 'From', 'To']}>
        {Object.entries(machine.transitions).map(([event, { from, to }]) => (
          <tr key={event} onPointerEnter={() => setHighlighted(event)} onPointerLeave={() => setHighlighted(undefined)}>
            <td class="id">{event}</td>
            <td class="prose">{from.join(', ')}</td>
            <td>{to}</td>
          </tr>
        ))}
      </Table>
    </Card>
  );
}

function Drawing({ machine, highlighted }: { machine: Machine; highlighted: string | undefined }): VNode {
  const { width, height, states, arrows } = useMemo(() => diagramOf(machine), [machine]);
  const head = useId();
  const highlightClass = (events: string[]): string =>
    highlighted && events.includes(highlighted) ? 'highlighted' : '';
  return (
    <svg
      class="diagram"
      role="img"
      aria-label={`The states of ${machine.name}`}
      viewBox={`0 0 ${width} ${height}`}
      style={{ maxWidth: `${width * 1.15}px`, minWidth: `${width * 0.7}px` }}
    >
      <marker
        id={head}
        viewBox="0 0 10 10"
        refX="9"
        refY="5"
        markerWidth="9"
        markerHeight="9"
        markerUnits="userSpaceOnUse"
        orient="auto"
      >
        <path d="M0 1 10 5 0 9z" />
      </marker>
      {arrows.map(({ path, events }) => (
        <path key={path} class={`arrow ${highlightClass(events)}`} d={path} marker-end={`url(#${head})`} />
      ))}
      {arrows.flatMap(({ path, events, x, y }) =>
        events.map((event, line) => (
          <text
            key={path + event}
            class={`event ${highlightClass([event])}`}
            x={x}
            y={y + (line - (events.length - 1) / 2) * LINE_HEIGHT}
          >
            {event}
          </text>
        )),
      )}
      {states.map(({ name, loops, final, x, y, ...box }) => (
        <g key={name} class={final ? 'state final' : 'state'} transform={`translate(${x} ${y - box.height / 2})`}>
          <rect x={-box.width / 2} width={box.width} height={box.height} rx="9" />
          <text y="18">{name}</text>
          {loops.map((loop, line) => (
            <text key={loop} class={`loop ${highlightClass([loop])}`} y={20 + (line + 1) * LINE_HEIGHT}>
              ↻ {loop}
            </text>
          ))}
        </g>
      ))}
    </svg>
  );
}
