import { sql } from 'drizzle-orm';
import { defineWorkflow, reject, type TransactionContext } from 'onceward';
import { z } from 'zod';
import { type DeclinedTry, type Move, nextMove } from './next-move.js';
import { type Provider, providerLimit, resendWithinMs } from './provider.js';
import { isSubscription, subscriptionId } from './rows.js';
import { invoices, subscriptions } from './schema.js';

const input = z.strictObject({ subscriptionId, dueOn: z.iso.date() });
type Month = z.output<typeof input>;

export type Renewal = ReturnType<typeof defineRenewal>;

/** One id for each month of each subscription. However many nights submit it, there is one renewal. */
export function renewalId({ subscriptionId, dueOn }: Month): string {
  return `renew:${subscriptionId}:${dueOn}`;
}

export function defineRenewal(provider: Provider) {
  return defineWorkflow({
    name: 'subscription.renew',
    description: 'Charges one month of one subscription, and tries again after a decline.',
    input,
    // A signal only says that the row is worth reading again, so one that is early or stale costs no charge.
    signals: { cardChanged: z.null(), cancelled: z.null() },
    async handle({ input, scope, requestId, step }) {
      const declined: DeclinedTry[] = [];
      for (let round = 1; ; round++) {
        const move = await step.transaction(`decide ${round}`, (context) => decide(context, scope, input, declined));
        if (move.kind === 'stop') throw reject('NOT_DUE', 'The subscription has ended, or this month is not due.');
        if (move.kind === 'lapse') throw reject('DECLINED', 'The last try was declined, and the subscription lapsed.');
        if (move.kind === 'wait') {
          await step.waitFor(`wait ${round}`, { on: ['cardChanged', 'cancelled'], timeoutMs: move.ms });
          continue;
        }
        const { card, amount, atMs } = move;
        const charge = await step.call(`charge ${round}`, {
          request: { reference: `${scope}/${requestId}/${round}`, card, amount },
          throttle: providerLimit,
          send: (call) => provider.charge(call),
          resendWithinMs,
          async reconcile({ request, signal }) {
            const found = await provider.find(request.reference, signal);
            return found ? { kind: 'done', value: found } : { kind: 'absent' };
          },
        });
        if (charge.status === 'paid') {
          const invoice = { ...input, tenantId: scope, amount, chargeId: charge.id };
          await step.transaction('record', (context) => record(context, invoice));
          return { amount, chargeId: charge.id };
        }
        declined.push({ card, atMs });
      }
    },
  });
}

async function decide(
  { tx, now }: TransactionContext,
  scope: string,
  { subscriptionId, dueOn }: Month,
  declined: DeclinedTry[],
): Promise<Move | { kind: 'stop' }> {
  const where = isSubscription(scope, subscriptionId);
  // The lock keeps a subscription from lapsing just as it gets a new card.
  const [row] = await tx.select().from(subscriptions).where(where).for('update');
  if (row?.status !== 'active' || row.dueOn !== dueOn) return { kind: 'stop' };
  const move = nextMove(row, declined, now);
  if (move.kind === 'lapse') await tx.update(subscriptions).set({ status: 'lapsed' }).where(where);
  return move;
}

/** The money has moved, so it is recorded even if the subscription was cancelled meanwhile. */
async function record({ tx }: TransactionContext, invoice: typeof invoices.$inferInsert): Promise<void> {
  await tx.insert(invoices).values(invoice);
  await tx
    .update(subscriptions)
    .set({ monthsPaid: sql`${subscriptions.monthsPaid} + 1` })
    .where(isSubscription(invoice.tenantId, invoice.subscriptionId));
}
