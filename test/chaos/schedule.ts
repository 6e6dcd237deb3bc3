import { Dice } from './dice.js';
import { FAULT_NAMES, FAULTS, type Fault, type FaultName } from './faults.js';

export interface Planned extends Fault {
  name: FaultName;
  /** It begins once this many requests have been sent, and what it takes is free. */
  after: number;
  /** It runs alone, so that recovery from it can be timed. */
  timed: boolean;
}

const SERVER_FAULTS: FaultName[] = ['postgres-crashed', 'redis-restarted', 'broker-restarted'];
export const TIMED_FAULTS: FaultName[] = ['worker-killed', ...SERVER_FAULTS];
// Starting a process or the broker takes seconds of CPU, so each of these comes once in a round.
const COSTLY = /killed|stopped|restarted|rewound|crashed/;
const EXTRAS = 18;
// The rest of the load meets the last faults, which may have had to wait.
const SPREAD = 0.9;

/** Rounds of every kind once, then of cheap kinds again with two timed faults among them. */
function* rounds(dice: Dice, seed: number, only: FaultName[] | undefined): Generator<[FaultName, boolean?]> {
  const cheap = FAULT_NAMES.filter((name) => !COSTLY.test(name));
  for (let round = seed; ; round++) {
    for (const name of dice.shuffled(only ?? FAULT_NAMES)) yield [name];
    if (only) continue;
    yield ['worker-killed', true];
    yield [SERVER_FAULTS[round % SERVER_FAULTS.length] as FaultName, true];
    for (let extra = 0; extra < EXTRAS; extra++) yield [dice.pick(cheap)];
  }
}

export interface Size {
  seed: number;
  requests: number;
  faults: number;
  only?: FaultName[] | undefined;
  /** Time every fault that can be timed. */
  timed?: boolean | undefined;
}

export function planFaults({ seed, requests, faults, only, timed: all }: Size): Planned[] {
  const dice = new Dice(`faults ${seed}`);
  const names = rounds(dice, seed, only);
  const gap = (SPREAD * requests) / faults;
  return Array.from({ length: faults }, (_, index) => {
    const [name, timed = all === true && TIMED_FAULTS.includes(name)] = names.next().value as [FaultName, boolean?];
    const after = Math.floor((index + dice.between(20, 100) / 100) * gap);
    return { name, after, timed, ...FAULTS[name](dice) };
  });
}

/** Starts each fault once the earlier ones that it would collide with have ended. */
export class Turns {
  readonly #unfinished = new Map<Planned, Promise<void>>();

  get size(): number {
    return this.#unfinished.size;
  }

  add(fault: Planned, run: () => Promise<void>): void {
    const collides = (other: Planned): boolean =>
      fault.timed || other.timed || other.takes.some((thing) => fault.takes.includes(thing));
    const ahead = [...this.#unfinished].flatMap(([other, ended]) => (collides(other) ? [ended] : []));
    const ended = Promise.all(ahead).then(run);
    this.#unfinished.set(
      fault,
      ended.finally(() => this.#unfinished.delete(fault)),
    );
  }

  async ended(): Promise<void> {
    await Promise.all(this.#unfinished.values());
  }
}
