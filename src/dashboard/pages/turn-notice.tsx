import { counted } from '../data/format.js';
import type { Pause, Waiting } from '../data/shapes.js';
import { PausedWork, PauseOrigin } from '../parts/pause.js';
import { Time } from '../parts/values.js';
import type { Description } from './wait-notice.js';

function aheadOfIt(ahead: number, countedUpTo: number, of: string): string {
  if (ahead === 0) return `It is the first of its ${of}.`;
  return `It is behind ${ahead >= countedUpTo ? 'at least ' : ''}${counted(ahead, 'request')} of its ${of}.`;
}

export function describeThrottled({
  throttle,
  ahead,
  until,
  heldBackBy,
}: Extract<Waiting, { why: 'throttled' }>): Description {
  const title = `It waits for a turn of the throttle ${throttle}`;
  if (heldBackBy) {
    const why = `The worker ${heldBackBy} is of release 0.1, and would ignore the limit. No turn is given while such a worker is live.`;
    return ['warn', title, why];
  }
  return [
    'busy',
    title,
    <>
      {aheadOfIt(ahead, 10_000, 'scope and command')}{' '}
      {until ? (
        <>
          Its turn comes <Time at={until} /> at the soonest.
        </>
      ) : (
        'A turn comes free when running work ends.'
      )}{' '}
      Waiting uses no attempt.
    </>,
  ];
}

export function describePaused(pause: Pause): Description {
  return [
    'warn',
    'It is paused',
    <>
      The pause covers <PausedWork pause={pause} />. <PauseOrigin pause={pause} />
    </>,
  ];
}

export function describeScopeTurn(ahead: number): Description {
  return [
    'busy',
    "It waits for its scope's turn",
    `The scopes that have work take turns. ${aheadOfIt(ahead, 1000, 'scope')}`,
  ];
}
