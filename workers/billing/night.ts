import { and, eq, lte, sql } from 'drizzle-orm';
import { type Command, defineCommand, isRejection } from 'onceward';
import { z } from 'zod';
import { dayOf } from './calendar.js';
import { type Renewal, renewalId } from './renewal.js';
import { subscriptions } from './schema.js';

const { dueOn, tenantId, subscriptionId } = subscriptions;

const input = z.strictObject({
  /** Set on every page but the first: the night's day, and the last subscription of the page before. */
  rest: z.object({ day: z.string(), after: z.tuple([z.string(), z.string(), z.string()]) }).optional(),
});

/** Submits a renewal for each due subscription. It takes one page in a transaction, and leaves the rest to a child. */
export function defineNight(renewal: Renewal, pageSize: number): Command<'billing.night', typeof input> {
  const night: Command<'billing.night', typeof input> = defineCommand({
    name: 'billing.night',
    description: 'Submits the renewals that are due.',
    input,
    async handle({ input: { rest }, tx, now, scheduledFor, submit }) {
      const day = rest?.day ?? dayOf(scheduledFor ?? now);
      const isAfter = rest && sql`(${dueOn}, ${tenantId}, ${subscriptionId}) > ${rest.after}`;
      const page = await tx
        .select({ dueOn, tenantId, subscriptionId })
        .from(subscriptions)
        .where(and(eq(subscriptions.status, 'active'), lte(dueOn, day), isAfter))
        .orderBy(dueOn, tenantId, subscriptionId)
        .limit(pageSize);

      const refused = [];
      for (const [index, { tenantId: scope, ...month }] of page.entries()) {
        const requestId = renewalId(month);
        try {
          await submit(`renew ${index}`, renewal, month, { requestId, scope });
        } catch (error) {
          // A tenant that has used this id for another request must not stop the renewals of the others.
          if (!isRejection(error)) throw error;
          refused.push({ scope, requestId, code: error.code });
        }
      }
      const last = page[pageSize - 1];
      if (last) await submit('rest', night, { rest: { day, after: [last.dueOn, last.tenantId, last.subscriptionId] } });
      return { day, due: page.length, refused };
    },
  });
  return night;
}
