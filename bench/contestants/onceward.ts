// Onceward through its public API, with every default but those that a contestant names.
import {
  type AppOptions,
  type Command,
  type ConnectOptions,
  connect,
  defineApp,
  type Once,
  type Receipt,
} from 'onceward';
import type { Contestant, Running } from '../debit/contestant.js';
import { Provider } from '../debit/provider.js';
import type { Debit } from '../debit/workload.js';
import { startHelper } from '../harness/helper.js';
import type { Servers } from '../harness/suite.js';
import { DEBIT, handler, sharedHandler, transfer, transition, workflow } from './commands.js';

export const APP = 'bench';

export async function connectTo(
  { databaseUrl, redisUrl }: Servers,
  { commands = [transition], ...app }: Partial<AppOptions<Command>> = {},
  options: ConnectOptions = {},
): Promise<Once> {
  const once = await connect(defineApp({ name: APP, commands, expose: commands, ...app }), {
    database: databaseUrl,
    redis: redisUrl,
    ...options,
  });
  await once.migrate();
  return once;
}

export function submitTo(once: Once): (debit: Debit) => Promise<Receipt> {
  return ({ requestId, ...input }) => once.submit(DEBIT, input, { requestId });
}

export async function startWorking(once: Once, route?: 'submit' | 'execute'): Promise<Running> {
  await once.work();
  return calling(once, route);
}

function calling(once: Once, route: 'submit' | 'execute' = 'submit'): Running {
  return {
    submit: submitTo(once),
    async complete({ requestId, walletId, amount }) {
      const { status } = await once[route](DEBIT, { walletId, amount }, { requestId, waitMs: 60_000 });
      if (status !== 'succeeded') throw new Error(`A debit is ${status}.`);
    },
    close: () => once.close(),
  };
}

export function onceward(command: Command, route?: 'submit' | 'execute', options?: ConnectOptions): Contestant {
  return async (servers) => startWorking(await connectTo(servers, { commands: [command] }, options), route);
}

/** The worker is in another process, so that every request goes through the queue. */
export function throughQueue(kind: 'handler' | 'transition'): Contestant {
  return async (servers) => {
    const once = await connectTo(servers, { commands: [{ handler, transition }[kind]] });
    const worker = startHelper('onceward');
    await worker.call('connect', servers, kind);
    await worker.call('work');
    return { ...calling(once), close: () => Promise.all([once.close(), worker.call('close')]).then(worker.end) };
  };
}

export const transitions = onceward(transition);
export const handlers = onceward(handler);
export const shared = onceward(sharedHandler);
export const preparedHandlers = onceward(handler, 'submit', { prepare: true });
export const preparedShared = onceward(sharedHandler, 'submit', { prepare: true });
export const transfers = onceward(transfer);

export const workflows: Contestant = async (servers) => {
  const provider = new Provider();
  const running = await onceward(workflow((requestId) => provider.charge(requestId)))(servers);
  return { ...running, close: () => running.close().then(() => void provider.check()) };
};
