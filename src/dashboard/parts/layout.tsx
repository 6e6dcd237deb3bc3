import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useId } from 'preact/hooks';
import { Icon, type Tone } from './icon.js';

interface Titled {
  title: string;
  children?: ComponentChildren;
}

export function Heading({ title, above, children }: Titled & { above?: ComponentChildren }): VNode {
  useEffect(() => {
    document.title = `${title} · Onceward`;
  }, [title]);
  return (
    <header class="heading">
      <div>
        {above && <p class="muted">{above}</p>}
        <h1>{title}</h1>
      </div>
      <div class="row">{children}</div>
    </header>
  );
}

export function Card({
  title,
  hint,
  tools,
  children,
}: Titled & { hint?: ComponentChildren; tools?: ComponentChildren }): VNode {
  const id = useId();
  return (
    <section class="card" aria-labelledby={id}>
      <header>
        <div>
          <h2 id={id}>{title}</h2>
          {hint && <p class="muted">{hint}</p>}
        </div>
        {tools}
      </header>
      {children}
    </section>
  );
}

export function Notice({ tone, title, tools, children }: Titled & { tone: Tone; tools?: ComponentChildren }): VNode {
  return (
    <div class={`notice ${tone}`}>
      <Icon name={tone} />
      <div>
        <strong>{title}</strong>
        {children}
      </div>
      {tools}
    </div>
  );
}

export function Facts({ facts }: { facts: Record<string, ComponentChildren> }): VNode {
  const known = Object.entries(facts).filter(([, value]) => value !== null && value !== undefined && value !== false);
  return (
    <dl class="facts">
      {known.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** On a phone, each row of a `stacked` table becomes a list, in which each cell has its column's name. */
export function Table({
  columns,
  stacked,
  children,
}: {
  columns: string[];
  stacked?: boolean;
  children: ComponentChildren;
}): VNode {
  const names = Object.fromEntries(columns.map((column, place) => [`--column-${place + 1}`, JSON.stringify(column)]));
  return (
    <div class={stacked ? 'scroll stacked' : 'scroll'} style={stacked ? names : undefined}>
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column} scope="col">
                {column}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

/** Links to the views of one page. */
export function Tabs({
  label,
  tabs,
}: {
  label: string;
  tabs: { name: string; href: string; current: boolean }[];
}): VNode {
  return (
    <nav class="tabs" aria-label={label}>
      {tabs.map(({ name, href, current }) => (
        <a key={name} href={href} aria-current={current}>
          {name}
        </a>
      ))}
    </nav>
  );
}
