import type { Input, Kind, SignalRoute } from './checker/evidence.js';
import type { Dice } from './dice.js';
import { FOR_GOOD_MS } from './subject/limits.js';

// Parents that are this close together in the load may name the same child.
const SHARING = 600;

/** What the world outside does to one waiting workflow. */
export interface WakePlan {
  /** Before the request is sent, together with it, once it is seen waiting, at its deadline, or once it is final. */
  moment: 'before' | 'at-once' | 'waiting' | 'deadline' | 'ended';
  /** Added to the moment. It is negative only at the deadline. */
  offsetMs: number;
  /** These are sent together. Two with one `n` are copies of one signal. */
  signals: { n: number; route: SignalRoute }[];
  /** A cancel that insists is the only thing that can end its wait. */
  cancel: 'never' | 'once' | 'insists';
}

export interface WaitLoad {
  input: Pick<Input, 'waitMs' | 'parts'>;
  plan: WakePlan | undefined;
}

export function planWait(dice: Dice, kind: Kind, id: string, index: number): WaitLoad {
  if (kind === 'wait.signal') return planSignals(dice);
  const cancel = dice.weighted({ never: 6, once: 3, insists: 1 });
  if (kind === 'wait.sleep') {
    const moment = cancel === 'once' ? 'deadline' : 'waiting';
    return {
      input: { waitMs: cancel === 'insists' ? FOR_GOOD_MS : dice.between(0, 600) },
      plan: cancel === 'never' ? undefined : { moment, offsetMs: offsetFor(dice, moment), signals: [], cancel },
    };
  }
  const parts = Array.from({ length: dice.between(1, 4) }, (_, at) => `${id}:part:${at}`);
  // A shared child may be one that this parent cannot cancel, so it is never delayed for good.
  if (cancel !== 'insists' && dice.percent(60)) parts.push(`shared:${Math.floor(index / SHARING)}`);
  return {
    input: { parts, waitMs: cancel === 'insists' ? FOR_GOOD_MS : dice.pick([0, 300]) },
    plan: { moment: 'waiting', offsetMs: dice.between(0, 300), signals: [], cancel },
  };
}

function planSignals(dice: Dice): WaitLoad {
  const moment = dice.weighted({ before: 4, 'at-once': 4, waiting: 4, deadline: 4, ended: 1 });
  const route = (): SignalRoute => dice.pick(['library', 'transaction', 'handler'] as const);
  const signals = [{ n: 1, route: route() }];
  if (dice.percent(40)) signals.push({ n: 1, route: route() });
  if (dice.percent(15)) signals.push({ n: 2, route: route() });
  if (dice.percent(15)) signals.push({ n: 3, route: 'rolled-back' });
  const cancel = (moment === 'waiting' || moment === 'deadline') && dice.percent(50) ? 'once' : 'never';
  return {
    input: { waitMs: moment === 'deadline' ? 600 : moment === 'ended' ? 100 : FOR_GOOD_MS },
    plan: { moment, offsetMs: offsetFor(dice, moment), signals, cancel },
  };
}

function offsetFor(dice: Dice, moment: WakePlan['moment']): number {
  if (moment === 'deadline') return dice.between(-120, 20);
  return moment === 'at-once' ? dice.between(0, 150) : 0;
}
