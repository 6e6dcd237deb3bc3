import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { describeAdmission } from '../../request/action-outcome.js';
import { call } from '../data/api.js';
import type { Quarantined } from '../data/shapes.js';
import { Notice } from '../parts/layout.js';
import { ActionForm, Modal } from './dialog.js';
import { typedJson } from './typed-json.js';

export function AdmitDialog({ entry }: { entry: Quarantined }): VNode {
  const { id, truncated, isText, source } = entry;
  const [correcting, setCorrecting] = useState(truncated);
  const blank = { request_id: entry.requestId ?? '', scope: entry.scope ?? '', command: '', input: {} };
  const draft = isText && !truncated && !entry.clipped && !source ? entry.body : JSON.stringify(blank, null, 2);
  const perform = async (note: string, fields: FormData): Promise<string> => {
    const admission = await call('quarantine.admit', {
      id,
      note,
      ...(correcting && { envelope: typedJson('envelope', fields.get('envelope')) }),
    });
    return describeAdmission(admission);
  };
  return (
    <Modal title={`Admit ${entry.requestId ?? 'this message'}`}>
      <ActionForm verb="Admit" perform={perform}>
        <p>
          The message is checked again. If it passes, it becomes a request, unless that request exists already. If not,
          it stays in quarantine.
        </p>
        <Notice tone="plain" title="Why it was refused">
          <p>{entry.reason}</p>
        </Notice>
        <label class="choice">
          <input
            type="checkbox"
            checked={correcting}
            disabled={truncated}
            onChange={() => setCorrecting(!correcting)}
          />
          <span>
            <b>Correct it first</b>
            <span class="muted">
              {truncated
                ? 'Only its start was kept, so it needs a whole envelope.'
                : 'Your envelope is admitted in its place.'}
            </span>
          </span>
        </label>
        <label hidden={!correcting}>
          Envelope, as JSON
          <textarea name="envelope" required={correcting} rows={8} spellcheck={false} defaultValue={draft} />
        </label>
      </ActionForm>
    </Modal>
  );
}

export function DiscardDialog({ entry: { id, requestId } }: { entry: Quarantined }): VNode {
  return (
    <Modal title={`Discard ${requestId ?? 'this message'}`}>
      <ActionForm
        verb="Discard"
        irreversible
        perform={(note) => call('quarantine.discard', { id, note }).then(() => 'Discarded.')}
      >
        <p>
          The message leaves the inbox and never runs. It cannot be admitted afterwards, and its sender is not told.
        </p>
      </ActionForm>
    </Modal>
  );
}
