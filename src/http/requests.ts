import type { FastifyInstance, FastifyReply, FastifyRequest, onRequestHookHandler } from 'fastify';
import type { App } from '../define/app.js';
import type { Once } from '../define/once.js';
import { rewordForCaller } from '../operate/admin.js';
import { notFound, OncewardError } from '../request/errors.js';
import { checkKnownId, isChildId } from '../request/identity.js';
import { type Receipt, toWire } from '../request/record.js';
import { idempotencyKey, preferredWait, wantsStream } from './headers.js';
import { commandPath, LOOKUP_PATHS, requestPath } from './paths.js';
import { sendProblem } from './problem.js';
import type { Streams } from './streams.js';
import type { Waits } from './waits.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** The `request_id` that this HTTP request is about, if any. It is kept for the log. */
    oncewardId: string | undefined;
  }
}

type IdParameter = { request_id?: unknown };
type LookupRoute = { Params: IdParameter; Querystring: IdParameter };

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

/** Adds the routes that send a command, issue a token, cancel a request, and look it up or follow it. */
export function requestRoutes(http: FastifyInstance, app: App, once: Once, waits: Waits, streams: Streams): void {
  const exposed = new Set(app.expose.map(({ name }) => name));
  const maySend = (request: FastifyRequest, command: string): boolean =>
    exposed.has(command) && request.oncewardCommands?.includes(command) !== false;
  http.decorateRequest('oncewardId', undefined);

  http.post<{ Params: { name: string } }>(
    commandPath(':name'),
    { onRequest: ignoreContentType },
    async (request, reply) => {
      const { params, scope, raw, body = null } = request;
      if (!maySend(request, params.name)) {
        throw new OncewardError('UNKNOWN_COMMAND', 'No command of this name is open to you. See /openapi.json.');
      }
      const requestId = idempotencyKey(raw);
      request.oncewardId = requestId;
      const waitMs = preferredWait(raw);
      const traceparent = raw.headers.traceparent as string | undefined;
      const signal = waits.register(reply, waitMs);
      return answer(reply, await once.submit(params.name, body, { requestId, scope, waitMs, signal, traceparent }));
    },
  );

  http.post('/v1/tokens', { onRequest: ignoreContentType }, async ({ scope }, reply) => {
    const { token, expiresIn } = await once.issueToken({ scope });
    return reply.code(201).header('cache-control', 'no-store').send({ token, expires_in: expiresIn });
  });

  http.post<{ Params: IdParameter }>(
    '/v1/requests/:request_id/cancel',
    { onRequest: ignoreContentType },
    async (request, reply) => {
      const { scope } = request;
      const requestId = checkKnownId(request.params.request_id);
      request.oncewardId = requestId;
      const record = await once.lookup(requestId, { scope });
      if (!record) throw notFound();
      // A webhook or a child request is in the caller's scope too, but is not theirs to withdraw.
      if (!maySend(request, record.command) || isChildId(requestId)) {
        throw new OncewardError('NOT_CANCELLABLE', 'You can cancel only what you may send.');
      }
      const { earlier, ...cancelled } = await once.admin
        .cancel(requestId, { scope, actor: 'caller', note: 'over HTTP' })
        .catch(rewordForCaller);
      // A workflow whose wait was cancelled has yet to undo its work.
      if (!cancelled.final) reply.code(202).header('location', requestPath(requestId));
      return toWire(cancelled);
    },
  );

  const lookup = async (request: FastifyRequest<LookupRoute>, reply: FastifyReply): Promise<unknown> => {
    const { scope, params, query, oncewardGrant: grant } = request;
    const requestId = checkKnownId(params.request_id ?? query.request_id);
    request.oncewardId = requestId;
    if (grant && grant.requestId !== requestId) {
      throw new OncewardError('UNAUTHENTICATED', 'The watch token is for another request.');
    }
    // A cache that kept "queued" or "not found" would hide the result.
    reply.header('cache-control', 'no-store');
    if (wantsStream(request.raw)) {
      return streams.serve(request, reply, (signal) => once.follow(requestId, { scope, signal }));
    }
    const grantedMs = grant ? Math.max(0, grant.expiresAt - Date.now()) : Number.POSITIVE_INFINITY;
    const waitMs = Math.min(preferredWait(request.raw), grantedMs);
    const signal = waits.register(reply, waitMs);
    const record = await once.lookup(requestId, { scope, waitMs, signal });
    if (!record) throw notFound();
    return reply.send(toWire(record));
  };
  for (const path of LOOKUP_PATHS) http.get<LookupRoute>(path, { config: { oncewardLookup: true } }, lookup);
}
