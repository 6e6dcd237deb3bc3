import { and, type Column, eq, type SQL } from 'drizzle-orm';
import type { Database, Transaction } from 'onceward';
import { type Operation, operations, type Payment, payments } from '../schema.js';

export type PaymentKey = Pick<Payment, 'tenantId' | 'paymentId'>;
export type Reader = Pick<Database, 'select'>;

export function ofPayment(table: Record<keyof PaymentKey, Column>, key: PaymentKey): SQL | undefined {
  return and(eq(table.tenantId, key.tenantId), eq(table.paymentId, key.paymentId));
}

/** Whatever changes a payment, its operations or its ledger takes this lock first. */
export async function lockPayment(tx: Transaction, key: PaymentKey): Promise<Payment | undefined> {
  const [found] = await tx.select().from(payments).where(ofPayment(payments, key)).for('no key update');
  return found;
}

export async function findOperation(db: Reader, where: SQL | undefined): Promise<Operation | undefined> {
  const [found] = await db.select().from(operations).where(where);
  return found;
}

export function withId(operationId: string): SQL {
  return eq(operations.operationId, operationId);
}
