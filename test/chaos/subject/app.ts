// The app that the campaign's processes run. Its routes are the library's callers.
import {
  defineApp,
  inDoubt,
  kafkaSink,
  type Once,
  type PauseTarget,
  type RequestRecord,
  type ResolveOptions,
  webhookSink,
} from 'onceward';
import type { Answer, Input, Kind } from '../checker/evidence.js';
import { callProvider, commands, throttles } from './commands.js';
import { RESULT_MS } from './limits.js';
import { type SignalCall, sendSignal } from './signal-route.js';
import { tick, ticker } from './ticker.js';
import { waiters } from './waiters.js';

export interface Call {
  verb: 'submit' | 'execute' | 'lookup';
  scope: string;
  id: string;
  kind: Kind;
  input: Input;
  waitMs?: number;
}

export type Told = Pick<Answer, 'status' | 'detail' | 'attempts'> & Pick<RequestRecord, 'suspended'>;

function tell(record: RequestRecord | undefined): Told {
  if (!record) return { status: 'missing', detail: '' };
  const { status, result, error, reason, attempts, suspended } = record;
  const detail = status === 'succeeded' ? JSON.stringify(result) : (error?.code ?? reason ?? '');
  return { status, detail, attempts, suspended };
}

function refusal(error: { code?: string; message: string }): Told {
  return { status: error.code ?? 'THROWN', detail: error.message };
}

function call(once: Once, { verb, scope, id, kind, input, waitMs }: Call): Promise<RequestRecord | undefined> {
  if (verb === 'lookup') return once.lookup(id, { scope, waitMs });
  return once[verb](kind as never, input as never, { requestId: id, scope, waitMs });
}

function guard(once: Once, { scope, id, kind, input }: Call): Promise<unknown> {
  const options = { requestId: id, scope, input, waitMs: 500 };
  const failFirst = (attempt: number): void => {
    if (input.plant === 'flaky' && attempt === 1) throw new Error('A planted failure.');
  };
  if (kind === 'guard.transaction') {
    return once.guard({ ...options, transaction: true, timeoutMs: 8000 }, async ({ client, emit, attempt }) => {
      await client.query(`insert into effects values ($1, $2, 'note', null, $3, 0, $4)`, [
        scope,
        id,
        input.amount,
        attempt,
      ]);
      if (input.emit) emit('booked', { step: 'note', version: attempt });
      failFirst(attempt);
      return { balance: 0, version: attempt };
    });
  }
  return once.guard({ ...options, onCrash: kind === 'guard.park' ? 'park' : 'rerun' }, ({ attempt }) => {
    failFirst(attempt);
    return callProvider('book', { scope, id, amount: input.amount }).catch((error) => {
      throw kind === 'guard.park' ? inDoubt(error) : error;
    });
  });
}

export default defineApp({
  name: 'chaos',
  commands: [...commands, ...waiters, tick],
  throttles: Object.values(throttles),
  schedules: [ticker],
  expose: [...commands, ...waiters],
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
    http.post('/signal', ({ body }) => sendSignal(once, body as SignalCall).then((receipt) => receipt ?? {}, refusal));
    http.post('/guard', ({ body }) =>
      guard(once, body as Call).then((value) => ({ status: 'succeeded', detail: JSON.stringify(value) }), refusal),
    );
  },
});
