import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { describeSkip } from '../../request/action-outcome.js';
import { call } from '../data/api.js';
import type { Sink } from '../data/shapes.js';
import { ActionForm, Modal } from './dialog.js';

export function SkipDialog({
  sink,
  event: { eventId, type, requestId, scope },
}: {
  sink: string;
  event: Sink['failing'][number];
}): VNode {
  // An event can outlive its request, which then has no revision.
  const [revision] = useState(() =>
    call('history', { requestId, scope }).then(
      (history) => history.revision,
      () => undefined,
    ),
  );
  const perform = async (note: string): Promise<string> => {
    return `Skipped. ${describeSkip(await call('sinks.skip', { sink, eventId, ifRevision: await revision, note }))}`;
  };
  return (
    <Modal title={`Skip ${type}`}>
      <ActionForm verb="Skip event" irreversible perform={perform}>
        <p>
          The sink <b>{sink}</b> gets no further try of this event, and the events behind it go on. A try that is under
          way is not stopped. Other sinks still get it. This cannot be undone.
        </p>
      </ActionForm>
    </Modal>
  );
}
