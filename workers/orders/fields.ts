import { z } from 'zod';

/** A wallet's id or an order's number. */
export const reference = z.string().regex(/^\w[\w.-]{0,63}$/, 'must be 1 to 64 letters, digits, _, . or -');

export const cents = z.int().positive().max(1_000_000_000);
