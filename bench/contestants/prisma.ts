// The debit as a service on Prisma, in the recipe with Prisma's own transaction and in a handler with a joined client.
import { fileURLToPath } from 'node:url';
import { PrismaPg } from '@prisma/adapter-pg';
import { defineCommand, reject } from 'onceward';
import { joinPrisma } from 'onceward/prisma';
import pg from 'pg';
import { prismaClientClass } from '../../test/support/prisma/client.js';
import type { Contestant } from '../debit/contestant.js';
import type { Debit } from '../debit/workload.js';
import { DEBIT, debitInput } from './commands.js';
import { onceward } from './onceward.js';
import { recipeWith } from './recipe.js';

/** The client is generated when the benchmark runs, so its own types are not there to be checked. */
interface Client {
  wallet: { updateManyAndReturn(args: object): Promise<{ balance: bigint }[]> };
  entry: { create(args: object): Promise<unknown> };
  processed: { create(args: object): Promise<unknown>; findUniqueOrThrow(args: object): Promise<{ result: string }> };
  $transaction<Value>(work: (tx: Client) => Promise<Value>, options: object): Promise<Value>;
}

function clientOn(adapter: PrismaPg): Client {
  return new (prismaClientClass(fileURLToPath(new URL('../debit/schema.prisma', import.meta.url))))({ adapter });
}

async function debitWallet(prisma: Client, { requestId, walletId, amount }: Debit): Promise<number | undefined> {
  const [row] = await prisma.wallet.updateManyAndReturn({
    where: { id: walletId, status: 'open', balance: { gte: amount } },
    data: { balance: { decrement: amount }, version: { increment: 1 } },
    select: { balance: true },
  });
  if (row) await prisma.entry.create({ data: { requestId, walletId, amount: -amount } });
  return row && Number(row.balance);
}

export const prismaRecipe: Contestant = (servers) =>
  recipeWith(servers, (pool) => {
    const prisma = clientOn(new PrismaPg({ connectionString: servers.databaseUrl, max: pool.options.max }));
    return async (debit) => {
      const { requestId } = debit;
      const work = async (tx: Client): Promise<string> => {
        const result = JSON.stringify({ balance: await debitWallet(tx, debit) });
        await tx.processed.create({ data: { requestId, result } });
        return result;
      };
      return prisma.$transaction(work, { maxWait: 30_000 }).catch(async (error: { code?: string }) => {
        if (error.code !== 'P2002') throw error;
        return (await prisma.processed.findUniqueOrThrow({ where: { requestId } })).result;
      });
    };
  });

export const prismaHandlers: Contestant = async (servers) => {
  const pool = new pg.Pool({ connectionString: servers.databaseUrl });
  const prisma = joinPrisma(pool, clientOn);
  const handler = defineCommand({
    name: DEBIT,
    input: debitInput,
    entity: (input) => input.walletId,
    async handle({ input, requestId }) {
      const balance = await debitWallet(prisma, { requestId, ...input });
      if (balance === undefined) throw reject('INSUFFICIENT_FUNDS', 'The balance is too low.');
      return { balance };
    },
  });
  const running = await onceward(handler)(servers);
  return { ...running, close: () => running.close().then(() => pool.end()) };
};
