// Onceward with every default, through its public API.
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
import type { Servers } from '../harness/suite.js';
import { DEBIT, handler, transition, workflow } from './commands.js';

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
  return ({ requestId, walletId, amount }) => once.submit(DEBIT, { walletId, amount }, { requestId });
}

export async function startWorking(once: Once, route: 'submit' | 'execute' = 'submit'): Promise<Running> {
  await once.work();
  return {
    submit: submitTo(once),
    async complete({ requestId, walletId, amount }) {
      const { status } = await once[route](DEBIT, { walletId, amount }, { requestId, waitMs: 60_000 });
      if (status !== 'succeeded') throw new Error(`A debit is ${status}.`);
    },
    close: () => once.close(),
  };
}

export function onceward(command: Command, route?: 'submit' | 'execute'): Contestant {
  return async (servers) => startWorking(await connectTo(servers, { commands: [command] }), route);
}

export const transitions = onceward(transition);
export const handlers = onceward(handler);

export const workflows: Contestant = async (servers) => {
  const provider = new Provider();
  const running = await onceward(workflow((requestId) => provider.charge(requestId)))(servers);
  return { ...running, close: () => running.close().then(() => void provider.check()) };
};
