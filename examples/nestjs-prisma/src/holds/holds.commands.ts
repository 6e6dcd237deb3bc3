import { ConflictException, NotFoundException } from '@nestjs/common';
import { defineWorkflow, isRejection, reject } from 'onceward';
import { OnceCommands } from 'onceward/nestjs';
import { z } from 'zod';
import { ShowsService } from '../shows/shows.service.js';

export const HOLD_MS = 15 * 60_000;
export const newHold = z.object({ showId: z.uuid(), seats: z.int32().positive() });

/** Onceward retries any error but a rejection, so the service's refusals must become rejections. */
function rejectRefusal(error: unknown): never {
  if (error instanceof NotFoundException) throw reject('NO_SUCH_SHOW', error.message);
  if (error instanceof ConflictException) throw reject('SOLD_OUT', error.message);
  throw error;
}

@OnceCommands()
export class HoldsCommands {
  constructor(private readonly shows: ShowsService) {}

  /** Holds seats until they are paid for, and puts them on sale again if that takes too long. */
  readonly hold = defineWorkflow({
    name: 'hold',
    input: newHold,
    signals: { paid: z.null() },
    handle: async ({ input, scope, step }) => {
      const { id } = await step.transaction('hold', () =>
        this.shows.book(scope, input.showId, input.seats, 'HELD').catch(rejectRefusal),
      );
      try {
        const payment = await step.waitFor('payment', { on: 'paid', timeoutMs: HOLD_MS });
        if (payment.kind === 'timeout') throw reject('NOT_PAID', 'The seats were not paid for in time.');
      } catch (error) {
        // The wait also ends with a rejection if an operator abandons it.
        if (isRejection(error)) await step.transaction('release', () => this.shows.release(id));
        throw error;
      }
      return step.transaction('confirm', () => this.shows.confirm(id));
    },
  });
}
