// The app that the campaign's processes run. Its routes are the library's callers.
import {
  type BulkOptions,
  type BulkTarget,
  defineApp,
  inDoubt,
  kafkaSink,
  type Once,
  type PauseTarget,
  type RequestRecord,
  type ResolveOptions,
  type TransactionStart,
  webhookSink,
} from 'onceward';
import { idempotency, transactionOf } from 'onceward/fastify';
import type { Input, Kind } from '../checker/evidence.js';
import { callProvider, commands, sabotage, throttles } from './commands.js';
import { clientOf, joined } from './joined.js';
import { FOR_GOOD_MS, RESULT_MS } from './limits.js';
import { note, noting } from './notes.js';
import { type SignalCall, sendSignal } from './signal-route.js';
import { tick, ticker } from './ticker.js';
import { refusal, tell } from './told.js';
import { waiters } from './waiters.js';

export interface Call {
  verb: 'submit' | 'execute' | 'lookup' | 'reschedule';
  scope: string;
  id: string;
  kind: Kind;
  input: Input;
  waitMs?: number;
}

function call(once: Once, { verb, scope, id, kind, input, waitMs }: Call): Promise<RequestRecord | undefined> {
  if (verb === 'lookup') return once.lookup(id, { scope, waitMs });
  // A time long past, since the process' clock may be ahead of the database's.
  if (verb === 'reschedule') return once.reschedule(id, { scope, runAt: new Date(0) });
  const runAt = kind === 'draft' ? new Date(Date.now() + FOR_GOOD_MS) : undefined;
  return once[verb](kind as never, input as never, { requestId: id, scope, waitMs, runAt });
}

function guard(once: Once, { scope, id, kind, input }: Call): Promise<unknown> {
  const options = { requestId: id, scope, input, waitMs: 500 };
  if (kind === 'guard.transaction') {
    return once.guard({ ...options, transaction: true, timeoutMs: 8000 }, async (context) => {
      const noted = await note(context, options);
      sabotage(input, context.attempt);
      return noted;
    });
  }
  return once.guard({ ...options, onCrash: kind === 'guard.park' ? 'park' : 'rerun' }, ({ attempt }) => {
    sabotage(input, attempt);
    return callProvider('book', { scope, id, amount: input.amount }).catch((error) => {
      throw kind === 'guard.park' ? inDoubt(error) : error;
    });
  });
}

async function nameTenant({ client, scope }: TransactionStart): Promise<void> {
  await client.query(`select set_config('app.tenant', $1, true)`, [scope]);
}

const exposed = [...commands, joined, ...noting, ...waiters];

export default defineApp({
  name: 'chaos',
  commands: [...exposed, tick],
  throttles: Object.values(throttles),
  schedules: [ticker],
  expose: exposed,
  ...(process.env.NAMES_TENANT === 'true' && { onTransaction: nameTenant }),
  requireScope: true,
  cacheMs: 5000,
  retention: { resultMs: RESULT_MS },
  sinks: [
    kafkaSink({ name: 'kafka', topic: 'events', retry: { baseMs: 100, maxMs: 1000 } }),
    webhookSink({
      url: `${process.env.PROVIDER_URL}/event`,
      secret: `whsec_${Buffer.alloc(32, 7).toString('base64')}`,
      timeoutMs: 3000,
      retry: { baseMs: 100, maxMs: 1000 },
    }),
  ],
  routes(http, { once }) {
    http.post('/calls', ({ body }) =>
      Promise.all((body as Call[]).map((each) => call(once, each).then(tell, refusal))),
    );
    http.post('/history', ({ body }) => {
      const { id, scope } = body as Call;
      return once.admin.history(id, { scope });
    });
    http.post('/resolve', ({ body }) => {
      const { id, ...options } = body as ResolveOptions & { id: string };
      return once.admin
        .resolve(id, options)
        .then(({ resolved }) => ({ status: resolved ? 'resolved' : 'unchanged' }), refusal);
    });
    for (const verb of ['pause', 'resume'] as const) {
      http.post(`/${verb}`, ({ body }) => once.admin[verb](body as PauseTarget));
    }
    http.post('/preview', ({ body }) => once.admin.bulk.preview(body as BulkTarget).catch(refusal));
    http.post('/bulk', ({ body }) => {
      const options = body as BulkOptions;
      return once.admin.bulk.run({ ...options, asOf: new Date(options.asOf) }).catch(refusal);
    });
    http.post('/watch', ({ body, scope }) => once.issueWatchToken((body as Call).id, { scope }));
    const { hooks } = idempotency(once, { scope: ({ scope }) => scope, transaction: true, timeoutMs: 8000 });
    http.post('/route', hooks, async (request) => {
      const { emit, attempt } = transactionOf(request);
      const { scope, id, input } = request.body as Call;
      const noted = await note({ client: clientOf(), emit }, { scope, requestId: id, input });
      sabotage(input, attempt);
      return noted;
    });
    http.post('/signal', ({ body }) => sendSignal(once, body as SignalCall).then((receipt) => receipt ?? {}, refusal));
    http.post('/guard', ({ body }) =>
      guard(once, body as Call).then((value) => ({ status: 'succeeded', detail: JSON.stringify(value) }), refusal),
    );
  },
});
