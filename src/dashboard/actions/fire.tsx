import type { VNode } from 'preact';
import { call } from '../data/api.js';
import type { Schedule } from '../data/shapes.js';
import { Json } from '../parts/values.js';
import { ActionForm, Modal } from './dialog.js';

export function FireDialog({ schedule: { name, scope, command, input } }: { schedule: Schedule }): VNode {
  const perform = async (note: string): Promise<string> => {
    await call('schedules.fire', { name, scope, note });
    return 'Fired.';
  };
  return (
    <Modal title={`Fire ${name} now`}>
      <ActionForm verb="Fire now" perform={perform}>
        <p>
          This sends <b>{command}</b> one more time{scope && ' in the scope '}
          <bdi>{scope}</bdi>, with the input below. The next regular tick still runs.
        </p>
        <Json value={input} />
      </ActionForm>
    </Modal>
  );
}
