// The app that wrote dump.sql. It never changes, since it stands for a user's.
import { defineApp, defineCommand, defineSchedule, defineThrottle, defineWorkflow, webhookSink } from 'onceward';
import { z } from 'zod';

export const TABLES = 'create table effects (request_id text, step text)';
export const FAR = new Date('2200-01-01T00:00:00Z');
const LONG_MS = 365 * 86_400_000;

const write = (client, requestId, step) =>
  client.query('insert into public.effects values ($1, $2)', [requestId, step]);

async function handle({ client, requestId, input, emit }) {
  await write(client, requestId, 'write');
  emit('written');
  return input;
}

const throttle = defineThrottle({ name: 'provider', rate: { count: 1, perMs: 5000 } });
const input = z.string();
export const note = defineCommand({ name: 'note', input, handle });

export const waiter = defineWorkflow({
  name: 'waiter',
  input: z.enum(['time', 'signal', 'children']),
  signals: { go: z.int() },
  async handle({ step, input, requestId }) {
    await step.transaction('begin', async ({ client }) => void (await write(client, requestId, 'begin')));
    await step.call('ask', { request: null, value: z.string(), send: async () => 'asked' });
    await step.progress('stage', { stage: 'waiting' });
    if (input === 'time') return step.sleep('wait', { until: FAR }).then(() => 'slept');
    if (input === 'signal') return `go ${(await step.waitFor('wait', { on: 'go', timeoutMs: 100 * LONG_MS })).value}`;
    const children = await step.runAll('wait', note, ['a', 'b'], {
      requestId: (text) => (text === 'a' ? 'early-child' : 'late-child'),
    });
    return children.map(({ result }) => result).join(' ');
  },
});

export function formatTwoApp(sink, { broken = false } = {}) {
  const fragile = (context) => (broken ? Promise.reject(new Error('Broken.')) : handle(context));
  return defineApp({
    name: 'two',
    retention: { resultMs: 100 * LONG_MS },
    commands: [
      note,
      waiter,
      defineCommand({ name: 'limited', input, throttle, handle }),
      defineCommand({ name: 'latest', input, entity: () => 'one', supersedes: true, handle }),
      defineCommand({ name: 'fragile', input, retry: { attempts: 1 }, handle: fragile }),
    ],
    throttles: [throttle],
    schedules: [defineSchedule({ name: 'defined', cron: '0 0 29 2 *', command: note, input: 'tick' })],
    sinks: [webhookSink(sink)],
  });
}
