import { randomUUID } from 'node:crypto';
import { driverError, finishedError } from './errors.js';
import type { OrmClient } from './orm-client.js';

// Only a controlled transaction says whether it has ended, and Kysely's error for the others has no code.
const FINISHED = /^Transaction (is already |was aborted)/;

interface Kysely {
  isTransaction: boolean;
  withoutPlugins(): Kysely;
  executeQuery(compiled: object): Promise<{ rows: unknown[] }>;
}

export function asKysely(given: object): OrmClient | undefined {
  const kysely = given as Kysely;
  if (typeof kysely.executeQuery !== 'function' || typeof kysely.withoutPlugins !== 'function') return undefined;
  return {
    isTransaction: kysely.isTransaction,
    async run(sql, parameters) {
      // This is the shape that `CompiledQuery.raw` makes.
      const query = { kind: 'RawNode', sqlFragments: [sql], parameters: [] };
      const compiled = { sql, parameters, query, queryId: { queryId: randomUUID() } };
      try {
        // A plugin may rename the columns of a result, or parse their text.
        return (await kysely.withoutPlugins().executeQuery(compiled)).rows;
      } catch (error) {
        throw FINISHED.test(Object(error).message) ? finishedError() : driverError(error);
      }
    },
  };
}
