import type { VNode } from 'preact';
import { call } from '../data/api.js';
import { counted } from '../data/format.js';
import type { Pause } from '../data/shapes.js';
import { PausedWork } from '../parts/pause.js';
import { useDashboard } from '../shell/context.js';
import { ActionForm, Modal } from './dialog.js';

function PauseDialog({ scope }: { scope: string }): VNode {
  const { app } = useDashboard();
  const perform = async (note: string, fields: FormData): Promise<string> => {
    const { outcome } = await call('pause', { scope, command: String(fields.get('command')) || undefined, note });
    return outcome === 'paused' ? 'Paused.' : 'It was paused already.';
  };
  return (
    <Modal title="Pause a scope">
      <ActionForm verb="Pause" perform={perform}>
        <p>
          No request{' '}
          {scope ? (
            <>
              of the scope{' '}
              <b>
                <bdi>{scope}</bdi>
              </b>
            </>
          ) : (
            'without a scope'
          )}{' '}
          starts until someone resumes it. What is running goes on, and new requests are still accepted.
        </p>
        <label>
          <span>Command</span>
          <select name="command">
            <option value="">Every command</option>
            {app.commands.map(({ name }) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        </label>
      </ActionForm>
    </Modal>
  );
}

function ResumeDialog({ pause }: { pause: Pause }): VNode {
  const perform = async (note: string): Promise<string> => {
    const target = { command: pause.command ?? undefined, scope: pause.scope ?? undefined };
    const { outcome, coveredBy, partlyCoveredBy } = await call('resume', { ...target, note });
    const done = outcome === 'resumed' ? 'Resumed.' : 'It was not paused any more.';
    if (coveredBy.length > 0) return `${done} A wider pause still holds these requests.`;
    if (partlyCoveredBy.length === 0) return done;
    return `${done} ${counted(partlyCoveredBy.length, 'other pause still holds', 'other pauses still hold')} some of them.`;
  };
  return (
    <Modal title="End a pause">
      <ActionForm verb="Resume" perform={perform}>
        <p>
          This ends the pause of <PausedWork pause={pause} />. The requests that it held start at once, unless another
          pause holds them too.
        </p>
      </ActionForm>
    </Modal>
  );
}

export function PauseButton({ scope }: { scope: string }): VNode {
  const { openDialog } = useDashboard();
  return (
    <button type="button" onClick={() => openDialog(<PauseDialog scope={scope} />)}>
      Pause
    </button>
  );
}

export function ResumeButton({ pause }: { pause: Pause }): VNode {
  const { openDialog } = useDashboard();
  return (
    <button type="button" onClick={() => openDialog(<ResumeDialog pause={pause} />)}>
      Resume
    </button>
  );
}
