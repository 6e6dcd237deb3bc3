import { CHILD_PREFIX } from './identity.js';

// No caller may send an id with this prefix, and the rest of a child's id has no colon.
export const TICK_PREFIX = `${CHILD_PREFIX}tick:`;

/** The `request_id` of a schedule's tick, in the schedule's scope. */
export function tickId(schedule: string, scheduledFor: Date): string {
  return `${TICK_PREFIX}${schedule}:${scheduledFor.toISOString()}`;
}

/** What a context gains if its request is a tick. */
export function tickContext(requestId: string): { scheduledFor: Date } | undefined {
  if (!requestId.startsWith(TICK_PREFIX)) return undefined;
  return { scheduledFor: new Date(requestId.slice(requestId.indexOf(':', TICK_PREFIX.length) + 1)) };
}
