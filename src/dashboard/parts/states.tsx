import type { ComponentChildren, VNode } from 'preact';
import { dateAndTime } from '../data/format.js';
import { type Query, refreshAll } from '../data/query.js';
import { Icon, type IconName } from './icon.js';
import { Notice } from './layout.js';

export function Empty({
  icon,
  title,
  children,
}: {
  icon: IconName;
  title: string;
  children: ComponentChildren;
}): VNode {
  return (
    <div class="empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      <p class="muted">{children}</p>
    </div>
  );
}

/** A query's answer, or why there is none. A stale answer stays in view and is called stale. */
export function Loaded<Data>({
  query,
  children,
}: {
  query: Query<Data>;
  children: (data: Data) => ComponentChildren;
}): VNode {
  const { data, problem, loadedAt } = query;
  const retry = (
    <button type="button" onClick={refreshAll}>
      Try again
    </button>
  );
  return (
    <>
      {problem && (
        <div role="alert">
          <Notice
            tone="bad"
            title={data === undefined ? 'This could not be loaded' : 'What you see is out of date'}
            tools={retry}
          >
            <p>
              {problem.message}
              {loadedAt && ` What you see was read on ${dateAndTime(loadedAt)}.`}
            </p>
          </Notice>
        </div>
      )}
      {data === undefined ? !problem && <p class="loading">Loading…</p> : children(data)}
    </>
  );
}
