import type { Transaction } from 'onceward';
import { z } from 'zod';

interface Charge {
  declined: boolean;
}

export const chargeInput = z.object({ paymentId: z.string(), amount: z.int() });
export const eventInput = z.object({ charge: z.object({ reference: z.string() }) });
export declare const gateway: {
  charge(request: { amount: number }, key: string, signal: AbortSignal): Promise<Charge>;
  find(reference: string, signal: AbortSignal): Promise<Charge | undefined>;
};
export declare function reserve(tx: Transaction, input: object): Promise<void>;
export declare function settle(tx: Transaction, input: object, answer: Charge): Promise<void>;
export declare function compareWithPayment(tx: Transaction, charge: object): Promise<void>;
