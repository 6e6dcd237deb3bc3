import type { VNode } from 'preact';
import { AdmitDialog, DiscardDialog } from '../actions/quarantine.js';
import type { Quarantined } from '../data/shapes.js';
import { useDashboard } from '../shell/context.js';
import { Badge, Time } from './values.js';

export function QuarantineEntry({ entry }: { entry: Quarantined }): VNode {
  const { openDialog } = useDashboard();
  const { requestId, scope, state, source } = entry;
  return (
    <li class="item">
      <div>
        <p class="row">
          {requestId === null ? <b>No request id</b> : <span class="id">{requestId}</span>}
          <Badge tone={state === 'waiting' ? 'bad' : 'plain'}>{entry.code}</Badge>
          <span class="muted">
            {scope && (
              <>
                <bdi>{scope}</bdi> ·{' '}
              </>
            )}
            <Time at={entry.createdAt} exact />
          </span>
        </p>
        <p>{entry.reason}</p>
        {state !== 'waiting' && (
          <p class="muted">
            <bdi>{entry.actor}</bdi> {state} it
            {entry.note && (
              <>
                : <q>{entry.note}</q>
              </>
            )}
          </p>
        )}
        <details>
          <summary data-row>
            Message from <bdi>{source?.name ?? entry.origin}</bdi>
          </summary>
          {!entry.isText && <p class="muted">Its bytes are not text.</p>}
          <pre>{entry.body}</pre>
          {entry.truncated ? (
            <p class="muted">Only its start was kept.</p>
          ) : (
            entry.clipped && <p class="muted">Only its start is shown. All of it was kept.</p>
          )}
        </details>
      </div>
      {state === 'waiting' && (
        <div class="row">
          <button type="button" onClick={() => openDialog(<AdmitDialog entry={entry} />)}>
            Admit
          </button>
          <button type="button" onClick={() => openDialog(<DiscardDialog entry={entry} />)}>
            Discard
          </button>
        </div>
      )}
    </li>
  );
}
