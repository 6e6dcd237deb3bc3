import { type Command, connect, defineApp, defineMachine } from 'onceward';
import { z } from 'zod';
import type { Contestant } from './contestant.js';
import { wallets } from './tables.js';

export const debitInput = z.object({ walletId: z.string(), amount: z.int().positive() });

export const wallet = defineMachine({
  name: 'wallet',
  table: wallets,
  id: wallets.id,
  state: wallets.status,
  version: wallets.version,
  transitions: { debit: { from: ['open'], to: 'open' } },
});

/** Onceward with every default, running one command. */
export function oncewardWith(debit: Command): Contestant {
  return async ({ databaseUrl, redisUrl }) => {
    const app = defineApp({ name: 'bench', commands: [debit] });
    const once = await connect(app, { database: databaseUrl, redis: redisUrl });
    await once.migrate();
    await once.work();
    return {
      submit: ({ requestId, walletId, amount }) => once.submit(debit, { walletId, amount }, { requestId }),
      close: () => once.close(),
    };
  };
}
