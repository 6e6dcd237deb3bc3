import { and, eq, type SQL } from 'drizzle-orm';
import { z } from 'zod';
import { subscriptions } from './schema.js';

export const subscriptionId = z.string().regex(/^\w[\w.-]{0,63}$/, 'must be 1 to 64 letters, digits, _, . or -');

/** Matches one subscription of one tenant. */
export function isSubscription(scope: string, id: string): SQL | undefined {
  return and(eq(subscriptions.tenantId, scope), eq(subscriptions.subscriptionId, id));
}
