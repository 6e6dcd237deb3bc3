import type { Limit } from '../checker/evidence.js';

/** The spans are short, so that bursts reach the limits often while the load as a whole stays below them. */
export const LIMITS = {
  calls: { rate: { count: 3, perMs: 120 }, concurrency: 2, perScope: true },
  handlers: { rate: { count: 4, perMs: 100 }, concurrency: 3, perScope: false },
} satisfies Record<string, Limit>;

export const EVERY_SECOND = { cron: '* * * * * *', everyMs: 1000 };

/** A wait or a delay of this length ends only if something ends it. */
export const FOR_GOOD_MS = 3_600_000;

/**
 * Results expire within a campaign, and its callers come back for each one well before that. A parent must join its
 * shared child by then too.
 */
export const RESULT_MS = 240_000;
