import { driverError, finishedError } from './errors.js';
import type { OrmClient } from './orm-client.js';

interface Knex {
  isTransaction?: boolean;
  isCompleted?(): boolean;
  queryBuilder?: unknown;
  raw(text: string): { options(forDriver: object): PromiseLike<{ rows: unknown[] } | unknown[]> };
}

export function asKnex(given: object): OrmClient | undefined {
  const knex = given as Knex;
  if (typeof knex.raw !== 'function' || typeof knex.queryBuilder !== 'function') return undefined;
  return {
    isTransaction: knex.isTransaction === true,
    async run(text, values) {
      if (knex.isCompleted?.()) throw finishedError();
      try {
        // Knex's own placeholders cannot name a value twice, so the values go to pg as an option.
        const result = await knex.raw(text.replaceAll('?', '\\?')).options({ values });
        // An app's `postProcessResponse` may have unwrapped the rows.
        return Array.isArray(result) ? result : result.rows;
      } catch (error) {
        // Knex puts the statement in front of Postgres' message.
        const { code, message } = Object(error) as { code?: string; message?: string };
        throw driverError({ code, message: String(message ?? error).replace(`${text} - `, '') });
      }
    },
  };
}
