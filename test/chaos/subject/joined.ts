// A service with a client of its own, which is handed no transaction.
import { CompiledQuery, Kysely, PostgresDialect } from 'kysely';
import { defineCommand, type TransactionContext } from 'onceward';
import { joinPool } from 'onceward/pg';
import { book, common, entity, sabotage } from './commands.js';
import { pool } from './pool.js';

const db = new Kysely({ dialect: new PostgresDialect({ pool: joinPool(pool) }) });
const UNDONE = new Error('A planted rollback.');

export function clientOf(on: Kysely<unknown> = db): TransactionContext['client'] {
  return { query: (text: string, values: unknown[]) => on.executeQuery(CompiledQuery.raw(text, values)) } as never;
}

/** It books in a transaction that it rolls back, catches a unique violation, and then books for good. */
export const joined = defineCommand({
  name: 'handler.joined',
  ...common,
  entity,
  async handle(context) {
    const { input, scope, attempt, emit } = context;
    const bookIn = (own: Kysely<unknown>, step: string, amount: number): ReturnType<typeof book> =>
      book({ client: clientOf(own), emit: () => undefined }, context, step, amount);
    await db
      .transaction()
      .execute((own) => bookIn(own, 'undone', 1).then(() => Promise.reject(UNDONE)))
      .catch((error) => error === UNDONE || Promise.reject(error));
    await clientOf()
      .query('insert into accounts values ($1, $2)', [scope, input.account])
      .catch((error) => error.code === '23505' || Promise.reject(error));
    const after = await db.transaction().execute((own) => bookIn(own, 'move', input.amount));
    if (input.emit) emit('booked', { step: 'move', version: after.version });
    sabotage(input, attempt);
    return after;
  },
});
