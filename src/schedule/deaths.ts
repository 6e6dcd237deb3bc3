import type { Holder } from '../flow/holder.js';
import type { Sighting } from './liveness-sql.js';

/** A worker that has only lost its connection has this long to open another. */
export const GRACE_MS = 500;

export interface Verdict {
  /** All that count as dead now. */
  dead: Holder[];
  /** Those among them that did not at the look before. */
  died: Holder[];
  /** Those that have been gone for so long that they can hold nothing any more. */
  expired: Holder[];
}

/** Decides which workers have died, from the looks that one unbroken connection has taken. It does no I/O. */
export class Deaths {
  private seenAlive = new Set<Holder>();
  private goneSince = new Map<Holder, number>();
  private dead: Holder[] = [];

  constructor(
    private readonly leaseMs: number,
    /** Set if an earlier connection broke. Whatever broke it may have broken the others' too. */
    private readonly afterOutage: boolean,
  ) {}

  judge(sightings: Sighting[], now: number): Verdict {
    const gone = sightings.filter((sighting) => sighting.gone);
    const alive = sightings.filter(({ holder, gone }) => !gone || this.seenAlive.has(holder));
    this.seenAlive = new Set(alive.map(({ holder }) => holder));
    this.goneSince = new Map(gone.map(({ holder }) => [holder, this.goneSince.get(holder) ?? now]));
    const goneFor = (ms: number): Sighting[] =>
      gone.filter(({ holder }) => now - (this.goneSince.get(holder) as number) >= ms);
    const dead = goneFor(GRACE_MS)
      .filter(({ holder, beforeRestart }) => this.seenAlive.has(holder) || !(beforeRestart || this.afterOutage))
      .map(({ holder }) => holder);
    const died = dead.filter((holder) => !this.dead.includes(holder));
    this.dead = dead;
    return { dead, died, expired: goneFor(GRACE_MS + 2 * this.leaseMs).map(({ holder }) => holder) };
  }
}
