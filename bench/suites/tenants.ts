// A backlog of one tenant, and of 10,000. It uses only what release 0.1 has, so it can be run on older code too.
import type { Command } from 'onceward';
import { DEBIT, handler, transition } from '../contestants/commands.js';
import { connectTo } from '../contestants/onceward.js';
import { Books } from '../debit/books.js';
import type { Debit } from '../debit/workload.js';
import { secondsSince, sendAll } from '../harness/pace.js';
import { RATE, rateRatio, type Suite, type Trial } from '../harness/suite.js';

const WARM_UP_SECONDS = 2;

function draining(command: Command, backlog: number, tenantOf: (debit: Debit) => string): Trial {
  return {
    async run(stage) {
      const books = await Books.open(stage);
      const once = await connectTo(stage, { commands: [command] });
      const submit = (debit: Debit): Promise<unknown> => {
        const { requestId, walletId, amount } = debit;
        return once.submit(DEBIT, { walletId, amount }, { requestId, scope: tenantOf(debit) });
      };
      const worker = await once.work();
      await books.warmUp(submit, WARM_UP_SECONDS);
      await worker.stop();
      const size = books.scaled(backlog);
      await sendAll(books.issue(size), submit);
      const startedAt = performance.now();
      await once.work();
      await books.complete(size, startedAt);
      const rate = size / secondsSince(startedAt);
      await once.close();
      await books.close();
      return { [RATE]: rate };
    },
  };
}

function oneAndMany(name: string, command: Command, backlog: number, tenantOf: (debit: Debit) => string): Suite {
  return {
    name,
    contestants: {
      'one-tenant': draining(command, backlog, () => 'only'),
      '10k-tenants': draining(command, backlog, tenantOf),
    },
    targets: [rateRatio('10k-tenants', 'one-tenant')],
  };
}

export const tenantHandlers = oneAndMany('tenant-handlers', handler, 10_000, ({ requestId }) => requestId);
// Order does not cross scopes, so two batches would wait for each other's rows if tenants shared wallets.
export const tenantTransitions = oneAndMany('tenant-transitions', transition, 50_000, ({ walletId }) => walletId);
