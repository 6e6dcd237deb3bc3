import type { FastifyReply, FastifyRequest } from 'fastify';
import { holdResponse } from './middleware/hold-response.js';
import { keepContextInEvents, keepContextInHandler } from './middleware/keep-context.js';
import { type RouteTransaction, runningIn } from './middleware/route-transaction.js';

/** The answer is held at Node's response, below Fastify, so that hijacked replies and late hooks are held too. */
export function runInTransaction(
  request: FastifyRequest,
  reply: FastifyReply,
  done: () => void,
  transaction: RouteTransaction,
): void {
  holdResponse(reply.raw, transaction, { earlierHeaders: reply.getHeaders() });
  keepContextInEvents(request.raw, transaction);
  // Fastify has no hook around a handler, and `onRoute` misses the routes that are added before a plugin has loaded.
  const route = Object.getOwnPropertySymbols(request).find(({ description }) => description === 'fastify.context');
  if (route) keepContextInHandler(Reflect.get(request, route), 'handler', watchHandler);
  transaction.run(done);
}

/** Acts on the ends of an async handler that Fastify ignores, which would keep the transaction open until its timeout. */
function watchHandler(returned: unknown, args: unknown[]): void {
  if (!(returned instanceof Promise)) return;
  const [request, reply] = args as [FastifyRequest, FastifyReply];
  returned
    .then((payload) => {
      const unanswered = payload === undefined && !reply.sent && !reply.raw.headersSent;
      if (unanswered && request.socket.destroyed) reply.send();
    })
    .catch((thrown: unknown) => reply.sent && runningIn(request)?.sawError(thrown));
}

/** Fastify cancels a web stream whose caller has left, and then ends the answer as if that were complete. */
export function failIfCancelled(payload: unknown, transaction: RouteTransaction): unknown {
  const response = responseIn(payload);
  const body = response ? response.body : payload;
  if (!(body instanceof ReadableStream)) return payload;
  const reader = body.getReader();
  const watched = new ReadableStream({
    async pull(controller) {
      const { done, value } = await reader.read();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel(reason) {
      if (!transaction.ended) transaction.fail(new Error('The caller left before the answer was complete.'));
      return reader.cancel(reason);
    },
  });
  return response ? new Response(watched, response) : watched;
}

export function responseIn(payload: unknown): Response | undefined {
  return Object.prototype.toString.call(payload) === '[object Response]' ? (payload as Response) : undefined;
}
