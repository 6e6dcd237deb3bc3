import { defer, defineApp, defineCommand, defineThrottle, defineWorkflow } from 'onceward';
import { z } from 'zod';

const HOUR = 3_600_000;
const input = z.string().nullable();
const entity = (name: string | null) => name ?? undefined;
const untilAborted = ({ signal }) => new Promise((_, reject) => signal.addEventListener('abort', reject));
const fail = () => Promise.reject(new Error('The ledger is down.'));
const provider = defineThrottle({ name: 'provider', rate: { count: 1, perMs: HOUR } });
const handler = (name: string, handle, options = {}) => defineCommand({ name, input, entity, handle, ...options });
const workflow = (name: string, handle, options = {}) => defineWorkflow({ name, input, entity, handle, ...options });

const quick = handler('quick', () => null);
const sleeps = workflow('sleeps', ({ step }) => step.sleep('night', { ms: HOUR }));

/** A command for each way in which a request can wait. */
export const commands = [
  quick,
  sleeps,
  handler('slow', untilAborted, { timeoutMs: HOUR, concurrency: 1 }),
  handler('retries', fail, { retry: { baseMs: HOUR, maxMs: HOUR } }),
  handler('parks', fail, { retry: { attempts: 1 } }),
  handler('early', () => Promise.reject(defer({ afterMs: HOUR }))),
  handler('limited', () => null, { throttle: provider }),
  workflow('listens', ({ step }) => step.waitFor('answer', { on: 'go', timeoutMs: HOUR }), {
    signals: { go: z.null() },
  }),
  workflow('parent', ({ step }) => step.run('child', sleeps, null)),
  workflow('doubts', ({ step }) => step.call('pay', { request: 1, send: fail })),
  workflow('calls', ({ step }) => step.call('pay', { request: 1, send: untilAborted }), { timeoutMs: HOUR }),
];
export const throttles = [provider];
export const unserved = handler('unserved', () => null);

export default defineApp({ name: 'waits', commands, throttles });
