import type { TargetedSubmitEvent, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { tidied } from '../../request/pasted.js';
import { localTime } from '../data/format.js';
import { go, type Params } from '../data/route.js';
import { useDashboard } from '../shell/context.js';

/** Each choice of the field Status, with the filter that it stands for. */
export const STATUS_CHOICES = new Map<string, { status: string; suspended?: boolean; kept?: boolean; reason?: string }>(
  [
    ['queued', { status: 'queued' }],
    ['suspended', { status: 'queued', suspended: true }],
    ['queued, not suspended', { status: 'queued', suspended: false }],
    ['running', { status: 'running' }],
    ['parked', { status: 'parked' }],
    ['parked, in doubt', { status: 'parked', reason: 'in_doubt' }],
    ['parked, kept', { status: 'parked', kept: true }],
    ['succeeded', { status: 'succeeded' }],
    ['rejected', { status: 'rejected' }],
    ['cancelled', { status: 'cancelled' }],
  ],
);

export function Filters({ filter }: { filter: Params }): VNode {
  const { app } = useDashboard();
  const [unscoped, setUnscoped] = useState(filter.scope === '');
  const submit = (event: TargetedSubmitEvent<HTMLFormElement>): void => {
    event.preventDefault();
    const fields: Params = Object.fromEntries(
      [...new FormData(event.currentTarget)].map(([name, value]) => {
        // A value that came in a link is left as it is, since a scope or an entity may end in a space.
        return [name, (value === filter[name] ? value : tidied(String(value))) || undefined];
      }),
    );
    // The URL holds UTC, so that a link means the same everywhere. The fields show local time.
    const utc = (local: string | undefined): string | undefined => local && new Date(local).toJSON();
    go('requests', {
      ...fields,
      scope: unscoped ? '' : fields.scope,
      since: utc(fields.since),
      until: utc(fields.until),
    });
  };
  return (
    <form class="filters" onSubmit={submit}>
      <label>
        Status
        <select name="status">
          <option value="">any</option>
          {[...STATUS_CHOICES.keys()].map((status) => (
            <option key={status} selected={status === filter.status}>
              {status}
            </option>
          ))}
        </select>
      </label>
      <label>
        Command
        <input name="command" list="commands" defaultValue={filter.command} placeholder="any" autocomplete="off" />
      </label>
      <datalist id="commands">
        {app.commands.map(({ name }) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      <div class="scope-field">
        <label>
          Scope
          <input name="scope" defaultValue={filter.scope} disabled={unscoped} placeholder={unscoped ? 'none' : 'any'} />
        </label>
        <label class="muted">
          <input type="checkbox" checked={unscoped} onChange={() => setUnscoped(!unscoped)} />
          none
        </label>
      </div>
      <label>
        Entity
        <input name="entity" defaultValue={filter.entity} placeholder="any" />
      </label>
      <label class="time-field">
        From
        <input name="since" type="datetime-local" defaultValue={localTime(filter.since)} />
      </label>
      <label class="time-field">
        Until
        <input name="until" type="datetime-local" defaultValue={localTime(filter.until)} />
      </label>
      <button type="submit" class="primary">
        Filter
      </button>
    </form>
  );
}
