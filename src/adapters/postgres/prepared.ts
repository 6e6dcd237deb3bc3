import { hash } from 'node:crypto';
import type { QueryConfig } from 'pg';
import { sqlState } from './faults.js';

// Postgres keeps each prepared statement's plan in the memory of every connection that has run it.
const MOST_NAMES = 300;
const MOST_TEXT = 8192;
const MOST_SEEN = 1000;
const NO_SUCH_STATEMENT = '26000';
const NAME_TAKEN = '42P05';

export type MaybeReusable = QueryConfig & { reusable?: boolean };

/** Marks a statement that may be prepared by name, if the pool is set to do that. */
export function reusable(config: QueryConfig): MaybeReusable {
  return { ...config, reusable: true };
}

/** The names under which one pool prepares statements. */
export class StatementNames {
  /** It goes up whenever what the connections have prepared is of no more use. */
  generation = 0;
  private readonly names = new Map<string, string>();
  private readonly seenOnce = new Set<string>();
  private refused = false;

  /** `onRefused` is called once, if the server or a pooler does not keep what was prepared. */
  constructor(private readonly onRefused: (error: unknown) => void) {}

  /** A text gets a name when it comes a second time, so that texts which never recur use up none. */
  nameOf({ text, values, name, reusable }: MaybeReusable): string | undefined {
    if (!reusable || this.refused || name || !values?.length) return undefined;
    const known = this.names.get(text);
    if (known || text.length > MOST_TEXT || this.names.size >= MOST_NAMES) return known;
    if (this.seenOnce.delete(text)) this.names.set(text, `onceward_${hash('sha256', text, 'base64url')}`);
    else {
      if (this.seenOnce.size >= MOST_SEEN) this.seenOnce.clear();
      this.seenOnce.add(text);
    }
    return this.names.get(text);
  }

  /** Tells whether a named statement has failed only because of its name. */
  explains(error: unknown): boolean {
    const state = sqlState(error);
    if (state === NO_SUCH_STATEMENT || state === NAME_TAKEN) {
      if (!this.refused) this.onRefused(error);
      this.refused = true;
      return true;
    }
    // A migration has changed the columns that the statement gives.
    const isStale = state === '0A000' && Object(error).routine === 'RevalidateCachedQuery';
    if (isStale) this.generation++;
    return isStale;
  }
}
