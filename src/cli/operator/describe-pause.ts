import type { PauseTarget } from '../../define/pauses.js';
import type { Answer } from '../../http/admin/operations.js';
import { clip, formatTime } from '../terminal.js';

export type Pause = Answer<'pause'>['pause'];

export function describeTarget({ command = null, scope = null }: PauseTarget | Pause): string {
  return `${command ?? 'every command'} in ${scope === null ? 'every scope' : `the scope ${JSON.stringify(scope)}`}`;
}

export function describeOrigin({ at, actor, note }: Pause): string {
  return `${formatTime(at)}, by ${actor}${note === null ? '' : ` (${JSON.stringify(clip(note, 200))})`}`;
}
