// Routes that parse the same requests as Onceward's, give answers of the same size, and do nothing else.
import Fastify from 'fastify';

function recordOf(requestId: unknown): object {
  const now = new Date().toISOString();
  const outcome = { status: 'succeeded', final: true, result: { balance: 999_999_999_900 }, error: null, reason: null };
  return { request_id: requestId, command: 'wallet.debit', ...outcome, attempts: 1, created_at: now, finished_at: now };
}

export function serve(): Promise<string> {
  return Fastify()
    .post('/v1/commands/:name', async ({ headers }) => recordOf(headers['idempotency-key']))
    .get<{ Params: { id: string } }>('/v1/requests/:id', async ({ params }) => recordOf(params.id))
    .listen({ host: '127.0.0.1', port: 0 });
}
