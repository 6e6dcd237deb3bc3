// Work whose effect is a note, which belongs to no account, so that it may run out of turn or not at all.
import { randomInt } from 'node:crypto';
import { defineCommand, type TransactionContext } from 'onceward';
import { z } from 'zod';
import { callProvider, common, entity } from './commands.js';

interface Request {
  scope: string;
  requestId: string;
  input: { amount: number; emit?: boolean | undefined };
}

/** The version is random, so a result tells which run it came from. */
export async function note(
  { client, emit }: Pick<TransactionContext, 'client' | 'emit'>,
  { scope, requestId, input }: Request,
): Promise<{ balance: number; version: number }> {
  const version = randomInt(2 ** 31);
  const insert = `insert into effects values ($1, $2, 'note', null, $3, 0, $4)`;
  await client.query(insert, [scope, requestId, input.amount, version]);
  if (input.emit) emit('booked', { step: 'note', version });
  return { balance: 0, version };
}

export const noting = [
  defineCommand({
    name: 'draft',
    ...common,
    input: common.input.extend({ document: z.string() }),
    entity: ({ document }) => `document:${document}`,
    supersedes: true,
    handle: (context) => note(context, context),
  }),
  // These park at their first failure, and fail until the campaign has mended their cause.
  ...['bulk.redriven', 'bulk.cancelled'].map((name) =>
    defineCommand({
      name,
      ...common,
      entity,
      retry: { attempts: 1 },
      async handle(context) {
        const noted = await note(context, context);
        await callProvider('mended', { scope: context.scope, id: context.requestId });
        return noted;
      },
    }),
  ),
];
