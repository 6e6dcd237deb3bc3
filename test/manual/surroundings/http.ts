import { defineCommand } from 'onceward';
import { z } from 'zod';

export const settle = defineCommand({ name: 'settle', input: z.object({ amount: z.int() }), handle() {} });
export declare function verifySignature(
  body: Buffer,
  headers: object,
): { id: string; tenant: string; data: { amount: number } };
