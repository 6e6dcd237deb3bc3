import { and, eq, gte, sql } from 'drizzle-orm';
import { type Database, defineCommand, defineMachine, defineTransition, reject } from 'onceward';
import { z } from 'zod';
import { cents, reference } from './fields.js';
import { ledger, orders, wallets } from './schema.js';
import { findWallet, insufficientFunds, wallet } from './wallets.js';

type OrderView = Pick<typeof orders.$inferSelect, 'orderNo' | 'walletId' | 'amount' | 'status'>;

export const order = defineMachine({
  name: 'order',
  table: orders,
  id: orders.orderNo,
  state: orders.status,
  version: orders.version,
  scope: orders.tenantId,
  transitions: {
    pay: { from: ['unpaid'], to: 'paid' },
    ship: { from: ['paid'], to: 'shipped' },
    cancel: { from: ['unpaid', 'paid'], to: 'cancelled' },
  },
});

function view({ orderNo, walletId, amount, status }: OrderView): OrderView {
  return { orderNo, walletId, amount, status };
}

export async function findOrder(
  db: Pick<Database, 'select'>,
  scope: string,
  orderNo: string,
): Promise<OrderView | undefined> {
  const [found] = await db
    .select()
    .from(orders)
    .where(and(eq(orders.tenantId, scope), eq(orders.orderNo, orderNo)));
  return found && view(found);
}

// A request_id catches a repeated request. The same intent under a new id, from a second tab say,
// is caught by the order's own key and state.

export const createOrder = defineCommand({
  name: 'order.create',
  description: 'Creates an unpaid order. The same order under a new request_id answers with the existing one.',
  input: z.strictObject({ orderNo: reference, walletId: reference, amount: cents }),
  entity: (input) => order.entity(input.orderNo),
  async handle({ input, tx, scope, emit }) {
    if (!(await findWallet(tx, scope, input.walletId))) throw reject('ENTITY_NOT_FOUND', 'There is no such wallet.');
    const [created] = await tx
      .insert(orders)
      .values({ tenantId: scope, ...input })
      .onConflictDoNothing()
      .returning();
    if (created) {
      emit('order.created', view(created));
      return { ...view(created), created: true };
    }
    const existing = await findOrder(tx, scope, input.orderNo);
    if (existing?.walletId === input.walletId && existing.amount === input.amount) {
      return { ...existing, created: false };
    }
    throw reject('ORDER_NO_TAKEN', 'Another order has this number.');
  },
});

const oneOrder = z.strictObject({ orderNo: reference });

// Pay and cancel change two rows, so they are commands. Both take the order before the wallet,
// which keeps them from deadlocking.

export const payOrder = defineCommand({
  name: 'order.pay',
  description: 'Pays an order from its wallet. A paid order is not charged again.',
  input: oneOrder,
  entity: (input) => order.entity(input.orderNo),
  async handle({ input: { orderNo }, tx, scope, requestId, emit }) {
    const paid = await order.tryApply(tx, orderNo, 'pay', { scope, set: { paidAt: sql`now()` } });
    if (paid.kind === 'already') return view(paid.row);
    if (paid.kind !== 'applied') throw paid.rejection;

    const { walletId, amount } = paid.row;
    const debited = await wallet.tryApply(tx, walletId, 'debit', {
      scope,
      where: gte(wallets.balance, amount),
      set: { balance: sql`${wallets.balance} - ${amount}` },
    });
    // A rejection rolls everything back, so the order is unpaid again.
    if (debited.kind === 'CONDITION_FAILED') throw insufficientFunds(debited.row.balance);
    if (debited.kind !== 'applied') throw debited.rejection;
    await tx.insert(ledger).values({ tenantId: scope, walletId, amount: -amount, requestId, orderNo });
    emit('order.paid', view(paid.row));
    return view(paid.row);
  },
});

export const cancelOrder = defineCommand({
  name: 'order.cancel',
  description: 'Cancels an order that has not shipped, and returns the money if it was paid.',
  input: oneOrder,
  entity: (input) => order.entity(input.orderNo),
  async handle({ input: { orderNo }, tx, scope, requestId, emit }) {
    const cancelled = await order.tryApply(tx, orderNo, 'cancel', { scope });
    if (cancelled.kind === 'already') return view(cancelled.row);
    if (cancelled.kind !== 'applied') throw cancelled.rejection;

    const { walletId, amount, paidAt } = cancelled.row;
    if (paidAt) {
      await wallet.apply(tx, walletId, 'credit', { scope, set: { balance: sql`${wallets.balance} + ${amount}` } });
      await tx.insert(ledger).values({ tenantId: scope, walletId, amount, requestId, orderNo });
    }
    emit('order.cancelled', view(cancelled.row));
    return view(cancelled.row);
  },
});

export const shipOrder = defineTransition({
  name: 'order.ship',
  description: 'Marks a paid order as shipped.',
  input: oneOrder,
  machine: order,
  event: 'ship',
  id: (input) => input.orderNo,
  already: ({ row }) => view(row),
  decide({ row, emit }) {
    const shipped = view({ ...row, status: 'shipped' });
    emit('order.shipped', shipped);
    return shipped;
  },
});
