import type { Queryable } from '../adapters/postgres/driver.js';
import type { App } from '../define/app.js';
import { Batcher } from '../flow/batcher.js';
import { OncewardError } from '../request/errors.js';
import type { Submission } from '../request/stored.js';
import { ANY_COMMAND, ANY_SCOPE } from '../schedule/pauses-sql.js';
import { countByScope, countReady } from './backlog-limit-sql.js';

const FRESH_MS = 500;
const SCOPES_AT_ONCE = 64;

interface Tally {
  count: number;
}

/** A count that is read when it is asked for, and is then believed for a moment. Callers add to it meanwhile. */
class RecentCounts<Counted extends Tally> {
  private readonly counts = new Map<string, Promise<Counted>>();
  /** When each finished count goes stale, the soonest first. */
  private readonly staleAt = new Map<string, number>();

  constructor(private readonly read: (key: string) => Promise<Counted>) {}

  get(key: string): Promise<Counted> {
    const now = performance.now();
    for (const [old, at] of this.staleAt) {
      if (at > now) break;
      this.staleAt.delete(old);
      this.counts.delete(old);
    }
    const known = this.counts.get(key);
    if (known) return known;
    const counting = this.read(key);
    this.counts.set(key, counting);
    counting.then(
      () => this.staleAt.set(key, performance.now() + FRESH_MS),
      () => this.counts.delete(key),
    );
    return counting;
  }
}

/** Refuses new requests while too many wait. Each process counts for itself between reads, so it is approximate. */
export class BacklogLimit {
  private readonly whole: RecentCounts<Tally & { pauses: Set<string> }>;
  private readonly byScope: RecentCounts<Tally>;

  constructor(
    on: Queryable,
    private readonly app: App,
  ) {
    const { name, throttles, maxBacklog = 0, maxBacklogPerScope = 0 } = app;
    const batches = new Batcher<string, Tally>({ limit: SCOPES_AT_ONCE }, async (scopes) => {
      const counts = await countByScope(on, name, scopes, [...throttles.keys()], maxBacklogPerScope);
      return counts.map((count) => ({ count }));
    });
    this.whole = new RecentCounts(() => countReady(on, name, maxBacklog));
    this.byScope = new RecentCounts((scope) => batches.add(scope));
  }

  async check({ command, scope, runAt }: Submission): Promise<void> {
    const { maxBacklog = Number.POSITIVE_INFINITY, maxBacklogPerScope = Number.POSITIVE_INFINITY } = this.app;
    const [whole, own] = await Promise.all([
      Number.isFinite(maxBacklog) ? this.whole.get('') : undefined,
      Number.isFinite(maxBacklogPerScope) ? this.byScope.get(scope) : undefined,
    ]);
    if (own && own.count >= maxBacklogPerScope) throw tooMany('requests of this scope');
    if (whole && whole.count >= maxBacklog) throw tooMany('requests');
    if (runAt && runAt.getTime() > Date.now() + FRESH_MS) return;
    if (own) own.count++;
    const covering = [`${command} ${scope}`, `${command} ${ANY_SCOPE}`, `${ANY_COMMAND} ${scope}`];
    if (whole && !covering.some((key) => whole.pauses.has(key))) whole.count++;
  }
}

function tooMany(what: string): OncewardError {
  return new OncewardError('UNAVAILABLE', `Too many ${what} are waiting. Send this one again later, with the same id.`);
}
