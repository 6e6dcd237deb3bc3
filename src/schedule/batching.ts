import type { ReadyLine, Run } from './ready-line.js';

/** What came of a batch. */
export interface BatchReport {
  tookMs: number;
  /** How many requests it dealt with. */
  done: number;
  /** Whether it left a line with no run at all. */
  leftLines: boolean;
}

/** The waiting lines of a lane, in the order of their turns. */
interface Waiting {
  peek(): ReadyLine | undefined;
  shift(): ReadyLine;
}

/** How many waiting lines share one slot and one transaction. */
export interface Batching {
  readonly kind: 'single' | 'shared' | 'transitions';
  /** There is at least one waiting line. */
  take(waiting: Waiting): Run[];
  note?(report: BatchReport): void;
}

// Each line in a batch takes a slot of Postgres' shared lock table, which has 64 for each allowed connection.
export const TRANSITION_LINES = 256;
const TRANSITION_REQUESTS = 512;
// Each handler writes in a savepoint. Past 64 of those in one transaction, every snapshot in the database gets slower.
const SHARED_REQUESTS = 32;
const SHARED_MS = 100;

export const ONE_BY_ONE: Batching = { kind: 'single', take: (waiting) => [{ ready: waiting.shift(), limit: 1 }] };

export const TRANSITIONS: Batching = {
  kind: 'transitions',
  take: (waiting) => fill(waiting, TRANSITION_LINES, TRANSITION_REQUESTS),
};

/** Takes as many shared handlers as have lately run in about `SHARED_MS`, so that slow ones share with nobody. */
export class SharedBatching implements Batching {
  readonly kind = 'shared';
  private size = SHARED_REQUESTS;

  take(waiting: Waiting): Run[] {
    if (waiting.peek()?.alone) return ONE_BY_ONE.take(waiting);
    return fill(waiting, this.size, this.size);
  }

  note({ tookMs, done, leftLines }: BatchReport): void {
    if (done === 0) return;
    const fits = Math.floor((done * SHARED_MS) / tookMs);
    this.size = Math.max(1, Math.min(fits, leftLines ? done : 2 * this.size, SHARED_REQUESTS));
  }
}

/** What the lines are not thought to need of `requests` is shared out between them. */
function fill(waiting: Waiting, mostLines: number, requests: number): Run[] {
  const lines: ReadyLine[] = [];
  let spare = requests;
  for (let next = waiting.peek(); next && lines.length < mostLines; next = waiting.peek()) {
    if (lines.length > 0 && (next.depth > spare || next.alone)) break;
    spare -= next.depth;
    lines.push(waiting.shift());
  }
  const share = Math.floor(spare / lines.length);
  return lines.map((ready) => ({ ready, limit: ready.depth + share }));
}
