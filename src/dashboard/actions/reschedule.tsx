import type { VNode } from 'preact';
import { call } from '../data/api.js';
import { dateAndTime, localTime } from '../data/format.js';
import { identityOf } from '../data/shapes.js';
import { ActionForm } from './dialog.js';
import type { RequestFormProps } from './resolve.js';

export function RescheduleForm({ history, ifRevision, unavailableReason }: RequestFormProps): VNode {
  const { request, waiting } = history;
  const perform = async (note: string, fields: FormData): Promise<string> => {
    const runAt = new Date(String(fields.get('runAt'))).toISOString();
    await call('reschedule', { ...identityOf(request), runAt, ifRevision, note });
    return Date.parse(runAt) > Date.now() ? `Rescheduled to ${dateAndTime(runAt)}.` : 'It is ready to run now.';
  };
  return (
    <ActionForm verb="Reschedule" unavailableReason={unavailableReason} perform={perform}>
      <p>The request runs no earlier than this time. One in the past makes it ready now.</p>
      <label>
        Run at
        <input
          name="runAt"
          type="datetime-local"
          required
          defaultValue={localTime(waiting?.why === 'delayed' ? waiting.until : undefined)}
        />
      </label>
    </ActionForm>
  );
}
