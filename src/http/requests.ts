import type { FastifyInstance, FastifyReply, FastifyRequest, onRequestHookHandler } from 'fastify';
import type { App } from '../app/app.js';
import type { Once } from '../app/once.js';
import { OncewardError } from '../request/errors.js';
import { checkKnownId } from '../request/identity.js';
import { type Receipt, toWire } from '../request/record.js';
import { idempotencyKey, preferredWait } from './headers.js';
import { commandPath, requestPath } from './paths.js';
import { sendProblem } from './problem.js';
import type { Waits } from './waits.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** The `request_id` that this HTTP request is about, for the log; empty if none. */
    oncewardId: string;
  }
}

type Named = { request_id?: unknown };

// Fastify would refuse a malformed type, such as `json`, before any parser saw the body.
const ignoreContentType: onRequestHookHandler = (request, _reply, done) => {
  request.raw.headers['content-type'] = undefined;
  done();
};

function answer(reply: FastifyReply, receipt: Receipt): FastifyReply {
  const request = toWire(receipt);
  if (receipt.replayed) reply.header('idempotent-replayed', 'true');
  switch (receipt.status) {
    case 'succeeded':
      return reply.send(request);
    case 'rejected':
      return sendProblem(reply, { code: 'REQUEST_REJECTED', detail: receipt.error.message, request });
    case 'cancelled':
      return sendProblem(reply, { code: 'REQUEST_CANCELLED', detail: 'The request was cancelled.', request });
    default:
      return reply.code(202).header('location', requestPath(receipt.requestId)).send(request);
  }
}

/** Sending a command, and asking what became of it. */
export function requestRoutes(http: FastifyInstance, app: App, once: Once, waits: Waits): void {
  const exposed = new Set(app.expose.map(({ name }) => name));
  http.decorateRequest('oncewardId', '');

  http.post<{ Params: { name: string } }>(
    commandPath(':name'),
    { onRequest: ignoreContentType },
    async (request, reply) => {
      const { params, scope, raw, body = null } = request;
      if (!exposed.has(params.name) || request.oncewardCommands?.includes(params.name) === false) {
        throw new OncewardError('UNKNOWN_COMMAND', 'No command of this name is open to you. See /openapi.json.');
      }
      const requestId = idempotencyKey(raw);
      request.oncewardId = requestId;
      const waitMs = preferredWait(raw);
      const signal = waits.signalFor(reply, waitMs);
      return answer(reply, await once.submit(params.name, body, { requestId, scope, waitMs, signal }));
    },
  );

  const lookup = async (request: FastifyRequest, reply: FastifyReply, named: Named): Promise<FastifyReply> => {
    const requestId = checkKnownId(named.request_id);
    request.oncewardId = requestId;
    const waitMs = preferredWait(request.raw);
    // A cache that kept "queued" or "not found" would hide the result.
    reply.header('cache-control', 'no-store');
    const signal = waits.signalFor(reply, waitMs);
    const record = await once.lookup(requestId, { scope: request.scope, waitMs, signal });
    if (!record) throw new OncewardError('REQUEST_NOT_FOUND', 'No request with this request_id is known.');
    return reply.send(toWire(record));
  };
  http.get<{ Params: Named }>('/v1/requests/:request_id', (request, reply) => lookup(request, reply, request.params));
  http.get<{ Querystring: Named }>('/v1/requests', (request, reply) => lookup(request, reply, request.query));
}
