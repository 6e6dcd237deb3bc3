import { driverError, finishedError } from './errors.js';
import type { OrmClient } from './orm-client.js';

const TRANSACTION_CLOSED = 'P2028';

interface Prisma {
  $queryRawUnsafe(text: string, ...values: unknown[]): Promise<unknown[]>;
  $connect?: unknown;
}

interface PrismaError {
  code?: string;
  meta?: { driverAdapterError?: { cause?: { originalCode?: string; originalMessage?: string } } };
}

export function asPrisma(given: object): OrmClient | undefined {
  const prisma = given as Prisma;
  if (typeof prisma.$queryRawUnsafe !== 'function') return undefined;
  return {
    // Prisma takes this method away from the client that it gives to an interactive transaction.
    isTransaction: prisma.$connect === undefined,
    async run(text, values) {
      try {
        return await prisma.$queryRawUnsafe(text, ...values);
      } catch (error) {
        const { code, meta } = Object(error) as PrismaError;
        if (code === TRANSACTION_CLOSED) throw finishedError();
        const cause = meta?.driverAdapterError?.cause;
        throw driverError(cause?.originalCode ? { code: cause.originalCode, message: cause.originalMessage } : error);
      }
    },
  };
}
