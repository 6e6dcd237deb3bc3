import type { Frame } from './frames.js';
import { currentFrame, inFrame } from './frames.js';

// Recording, look-ups, leases and the sweeper always have this many, and one more unless a nested call has it.
const OWN_CONNECTIONS = 1;
// An owner that has connections leaves up to this many to owners that have none.
const SPARE = 2;
const SLOW_MS = 250;
const NESTED_WAIT_MS = 2000;

interface Owner {
  held: number;
  /** Whether it held its last connection for long. */
  slow: boolean;
  /** In the order of their rounds. */
  readonly waiting: Waiter[];
  /** The round of the last waiter of each scope that has any. */
  readonly lastRounds: Map<string, number>;
}

interface Waiter {
  readonly owner: Owner;
  readonly scope: string;
  /** Each scope gets one connection in a round, so that a thousand workflows of one do not hold up another's. */
  readonly round: number;
  /** The frame of the code that waits for this work. It may gain one while it waits. */
  caller(): Frame | undefined;
  start(permit: Permit): void;
  refuse(error: Error): void;
  readonly since: number;
}

export interface HoldOptions {
  /** Gives the frame of the code that waits for the work. By default that is the caller's own. */
  callerOf?: () => Frame | undefined;
  scope?: string;
}

interface Permit {
  readonly caller: Frame | undefined;
  /** How many connections its callers hold. */
  readonly depth: number;
}

/**
 * Shares the pool between the users of long transactions. An owner is a command, or another kind of such work.
 * No owner can keep another waiting for long, and a call from inside a transaction can use a connection that
 * nothing else can, so the transactions that wait for such calls cannot lock the pool up.
 */
export class ConnectionLimit {
  private readonly owners = new Map<string, Owner>();
  private readonly size: number;
  private readonly nestedReserve: number;
  private held = 0;
  private heldByNested = 0;
  private recheck: NodeJS.Timeout | undefined;

  /** `commands` are the owners that are known from the start. */
  constructor(poolSize: number, commands: Iterable<string>) {
    this.size = Math.max(1, poolSize - OWN_CONNECTIONS);
    this.nestedReserve = this.size > 1 ? 1 : 0;
    for (const name of commands) this.ownerOf(name);
  }

  /** Runs the user's code, which uses one connection at a time. Calls that it makes count as nested. */
  hold<Value>(name: string, work: () => Promise<Value>, options?: HoldOptions): Promise<Value> {
    return this.holdForOwnWork(name, (outer) => inFrame({ outer, limit: this }, work), options);
  }

  /** Runs work that makes no calls. It needs no frame, which on Node 20 would slow every promise in the process. */
  async holdForOwnWork<Value>(
    name: string,
    work: (caller: Frame | undefined) => Promise<Value>,
    { callerOf, scope = '' }: HoldOptions = {},
  ): Promise<Value> {
    const owner = this.ownerOf(name);
    const own = currentFrame();
    const { caller, depth } = await new Promise<Permit>((start, refuse) => {
      const { waiting, lastRounds } = owner;
      const round = (lastRounds.get(scope) ?? waiting[0]?.round ?? 0) + 1;
      const waiter = { owner, scope, round, caller: callerOf ?? (() => own), start, refuse, since: performance.now() };
      lastRounds.set(scope, round);
      waiting.splice(waiting.findLastIndex((other) => other.round <= round) + 1, 0, waiter);
      this.grant();
    });
    const startedAt = performance.now();
    try {
      return await work(caller);
    } finally {
      owner.slow = performance.now() - startedAt > SLOW_MS;
      this.count(owner, depth, -1);
      this.grant();
    }
  }

  /** Starts all that can start. Call it also when a waiter may have gained a caller. */
  readonly grant = (): void => {
    for (let next = this.nextWaiter(); next; next = this.nextWaiter()) {
      const caller = next.caller();
      const depth = this.depthOf(caller);
      stopWaiting(next);
      this.count(next.owner, depth, 1);
      next.start({ caller, depth });
    }
  };

  /** The deepest nested call goes first, since connections wait for it. Then comes the owner that has the fewest. */
  private nextWaiter(): Waiter | undefined {
    let best: { waiter: Waiter; rank: number } | undefined;
    for (const owner of this.owners.values()) {
      for (const [index, waiter] of owner.waiting.entries()) {
        const depth = this.depthOf(waiter.caller());
        if (depth === 0 && index > 0) continue;
        if (this.size - this.held <= this.mustLeave(owner, depth)) {
          if (depth > 1) this.watchForStarving();
          continue;
        }
        const rank = depth > 0 ? -depth : owner.held;
        if (!best || rank < best.rank || (rank === best.rank && waiter.since < best.waiter.since))
          best = { waiter, rank };
      }
    }
    return best?.waiter;
  }

  private mustLeave(owner: Owner, depth: number): number {
    if (depth > 1) return 0;
    // Nested calls run side by side only while that leaves a connection for one that they may make in their turn.
    if (depth === 1) return this.heldByNested > 0 ? 1 : 0;
    if (this.held === 0) return 0;
    let idle = 0;
    let allSlow = owner.slow;
    for (const other of this.owners.values()) {
      if (other.held > 0) allSlow &&= other.slow;
      else if (other !== owner) idle++;
    }
    if (owner.held > 0) return this.nestedReserve + Math.min(SPARE, idle);
    return this.nestedReserve + (allSlow ? Math.min(1, idle) : 0);
  }

  /** Calls that are nested two deep can find every connection held by code that waits for them. They are refused. */
  private watchForStarving(): void {
    this.recheck ??= setTimeout(() => {
      this.recheck = undefined;
      for (const { waiting } of this.owners.values()) {
        for (const waiter of waiting.filter(({ since }) => performance.now() - since >= NESTED_WAIT_MS)) {
          const caller = waiter.caller();
          if (!caller || this.depthOf(caller) < 2) continue;
          stopWaiting(waiter);
          caller.refusal = new NestedTooDeep();
          waiter.refuse(caller.refusal);
        }
      }
      this.grant();
    }, NESTED_WAIT_MS / 4);
  }

  private depthOf(caller: Frame | undefined): number {
    let depth = 0;
    for (let frame = caller; frame && !frame.ended; frame = frame.outer) if (frame.limit === this) depth++;
    return depth;
  }

  private count(owner: Owner, depth: number, change: 1 | -1): void {
    owner.held += change;
    this.held += change;
    if (depth > 0) this.heldByNested += change;
  }

  private ownerOf(name: string): Owner {
    const owner = this.owners.get(name) ?? { held: 0, slow: false, waiting: [], lastRounds: new Map() };
    this.owners.set(name, owner);
    return owner;
  }
}

function stopWaiting(waiter: Waiter): void {
  const { waiting, lastRounds } = waiter.owner;
  waiting.splice(waiting.indexOf(waiter), 1);
  if (lastRounds.get(waiter.scope) === waiter.round) lastRounds.delete(waiter.scope);
}

export class NestedTooDeep extends Error {
  override readonly name = 'NestedTooDeep';
  override readonly message =
    'Every connection is held by a transaction that waits for a call of its own. Submit a child instead, or raise poolSize.';
}
