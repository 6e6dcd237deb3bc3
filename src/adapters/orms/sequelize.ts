import { driverError, finishedError } from './errors.js';
import type { OrmClient } from './orm-client.js';

// An app's default options for queries could change the shape of the rows, or put a second statement in front.
const PLAIN_ROWS = { type: 'SELECT', raw: true, plain: false, nest: false, supportsSearchPath: false };

interface Sequelize {
  query(text: string, options: object): Promise<unknown[]>;
  getQueryInterface?: unknown;
}

interface Transaction {
  afterCommit?: unknown;
  sequelize: Sequelize;
  finished?: string;
}

export function asSequelize(given: object): OrmClient | undefined {
  const transaction = typeof (given as Transaction).afterCommit === 'function' ? (given as Transaction) : undefined;
  const sequelize = transaction ? transaction.sequelize : (given as Sequelize);
  if (typeof sequelize?.getQueryInterface !== 'function') return undefined;
  return {
    isTransaction: transaction !== undefined,
    async run(text, bind) {
      if (transaction?.finished) throw finishedError();
      // Sequelize takes any `$` that starts a word for a placeholder, unless it is doubled.
      const escaped = text.replace(/\B\$(?=[$a-z_])/gi, () => '$$');
      try {
        return await sequelize.query(escaped, { ...PLAIN_ROWS, bind, transaction });
      } catch (error) {
        throw driverError(Object(error).parent ?? error);
      }
    },
  };
}
