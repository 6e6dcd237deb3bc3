// What the manual's snippets take for granted. A file named after a page comes first for that page.
import * as bullmq from 'bullmq';
import * as drizzle from 'drizzle-orm';
import { integer, pgTable, text } from 'drizzle-orm/pg-core';
import * as kafkajs from 'kafkajs';
import { type App, defineCommand, defineMachine, type Once } from 'onceward';
import * as zod from 'zod';

export const z = zod.z;
export const eq = drizzle.eq;
export const Worker = bullmq.Worker;
export const Kafka = kafkajs.Kafka;

export declare const app: App;
export declare const once: Once;
export declare const requestId: string;
export declare const scope: string;
export declare const apiKey: string;
export declare const secret: string;
export declare const brokers: string[];
export declare const sasl: kafkajs.SASLOptions;
export declare const connection: bullmq.ConnectionOptions;
export declare function save(requestId: string): Promise<void>;

export const wallets = pgTable('wallets', {
  id: text().primaryKey(),
  tenantId: text().notNull(),
  status: text({ enum: ['open', 'closed'] }).notNull(),
  balance: integer().notNull(),
  version: integer().notNull(),
});
export const ledger = pgTable('ledger', { requestId: text(), walletId: text(), amount: integer() });
export const orders = pgTable('orders', { tenantId: text().notNull() });
export const wallet = defineMachine({
  name: 'wallet',
  table: wallets,
  id: wallets.id,
  state: wallets.status,
  version: wallets.version,
  transitions: {
    debit: { from: ['open'], to: 'open' },
    credit: { from: ['open'], to: 'open' },
    close: { from: ['open'], to: 'closed' },
  },
});
export const payOrder = defineCommand({ name: 'order.pay', input: z.object({ orderNo: z.string() }), handle() {} });
export const commands = [payOrder];
