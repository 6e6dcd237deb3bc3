import { and, desc, eq } from 'drizzle-orm';
import type { Routes } from 'onceward';
import { reference } from './fields.js';
import { findOrder } from './orders.js';
import { ledger } from './schema.js';
import { findWallet } from './wallets.js';

const LATEST_ENTRIES = 20;

/** Reads need no request_id. They are limited to `request.scope`, so another tenant's rows are not found. */
export const routes: Routes = (http, { db }) => {
  http.get<{ Params: { orderNo: string } }>('/orders/:orderNo', async ({ scope, params: { orderNo } }, reply) => {
    const found = reference.safeParse(orderNo).success && (await findOrder(db, scope, orderNo));
    return found || reply.callNotFound();
  });

  http.get<{ Params: { walletId: string } }>('/wallets/:walletId', async ({ scope, params: { walletId } }, reply) => {
    const found = reference.safeParse(walletId).success && (await findWallet(db, scope, walletId));
    if (!found) return reply.callNotFound();
    const entries = await db
      .select({ amount: ledger.amount, requestId: ledger.requestId, orderNo: ledger.orderNo })
      .from(ledger)
      .where(and(eq(ledger.tenantId, scope), eq(ledger.walletId, walletId)))
      .orderBy(desc(ledger.id))
      .limit(LATEST_ENTRIES);
    return { ...found, ledger: entries };
  });
};
