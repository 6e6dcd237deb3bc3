import { and, eq } from 'drizzle-orm';
import { type Command, defineCommand, type HandlerContext, reject } from 'onceward';
import { z } from 'zod';
import { dayOf } from './calendar.js';
import { type Renewal, renewalId } from './renewal.js';
import { isSubscription, subscriptionId } from './rows.js';
import { subscriptions } from './schema.js';

const card = z.string().regex(/^[\w-]{1,100}$/, "must be the provider's token for a card");

const entity = (input: { subscriptionId: string }): string => input.subscriptionId;

const subscribe = defineCommand({
  name: 'subscription.start',
  description: 'Starts a monthly subscription. Its first month is due on startsOn, which is today by default.',
  input: z.strictObject({
    subscriptionId,
    card,
    amount: z.int().positive().max(1_000_000_000),
    startsOn: z.iso.date().optional(),
  }),
  entity,
  async handle({ input, tx, scope, now }) {
    const { startsOn = dayOf(now) } = input;
    if (startsOn < dayOf(now)) throw reject('STARTS_IN_PAST', 'A subscription cannot start before today.');
    const [row] = await tx
      .insert(subscriptions)
      .values({ ...input, tenantId: scope, startsOn })
      .onConflictDoNothing()
      .returning({ dueOn: subscriptions.dueOn });
    if (!row) throw reject('EXISTS', 'There is a subscription with this id already.');
    return row;
  },
});

/** The commands that tenants send. */
export function defineSubscriptionCommands(renewal: Renewal): Command[] {
  /** Changes an active subscription, and tells the renewal of its next month, whether or not that has begun. */
  async function change(
    { input: { subscriptionId }, tx, scope, requestId, sendSignal }: HandlerContext<{ subscriptionId: string }>,
    values: { card: string } | { status: 'cancelled' },
    signal: 'cardChanged' | 'cancelled',
  ): Promise<void> {
    const [month] = await tx
      .update(subscriptions)
      .set(values)
      .where(and(isSubscription(scope, subscriptionId), eq(subscriptions.status, 'active')))
      .returning({ subscriptionId: subscriptions.subscriptionId, dueOn: subscriptions.dueOn });
    if (!month) throw reject('NOT_ACTIVE', 'There is no active subscription with this id.');
    // A card can change twice in a month. Without an id of its own, the second signal would be a replay of the first.
    await sendSignal(renewal, signal, null, { requestId: renewalId(month), signalId: requestId });
  }

  const changeCard = defineCommand({
    name: 'subscription.change-card',
    description: 'Replaces the card. A renewal that was declined is tried again at once.',
    input: z.strictObject({ subscriptionId, card }),
    entity,
    handle: (context) => change(context, { card: context.input.card }, 'cardChanged'),
  });
  const cancel = defineCommand({
    name: 'subscription.cancel',
    description: 'Ends a subscription, and the retries of its renewal.',
    input: z.strictObject({ subscriptionId }),
    entity,
    handle: (context) => change(context, { status: 'cancelled' }, 'cancelled'),
  });
  return [subscribe, changeCard, cancel];
}
