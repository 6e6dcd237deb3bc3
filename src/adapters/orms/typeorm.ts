import { driverError, finishedError } from './errors.js';
import type { OrmClient } from './orm-client.js';

interface RunnerState {
  isTransactionActive: boolean;
  isReleased: boolean;
}

/** A QueryRunner, an EntityManager or a DataSource. */
interface TypeOrm extends Partial<RunnerState> {
  query(text: string, values: unknown[]): Promise<unknown[]>;
  createQueryBuilder?: unknown;
  queryRunner?: RunnerState;
}

export function asTypeOrm(given: object): OrmClient | undefined {
  const typeOrm = given as TypeOrm;
  const isRunner = typeof typeOrm.isTransactionActive === 'boolean';
  if (typeof typeOrm.query !== 'function' || !(isRunner || typeOrm.createQueryBuilder)) return undefined;
  const runner = isRunner ? typeOrm : typeOrm.queryRunner;
  return {
    isTransaction: runner?.isTransactionActive === true,
    async run(text, values) {
      if (runner?.isReleased) throw finishedError();
      try {
        return await typeOrm.query(text, values);
      } catch (error) {
        throw driverError(Object(error).driverError ?? error);
      }
    },
  };
}
