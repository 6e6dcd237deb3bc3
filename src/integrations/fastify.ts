import { Readable } from 'node:stream';
import type {
  FastifyPluginCallback,
  FastifyReply,
  FastifyRequest,
  onErrorHookHandler,
  onSendHookHandler,
  preHandlerHookHandler,
  preValidationHookHandler,
} from 'fastify';
import type { Once } from '../define/once.js';
import { type Content, contentOfParsed, EMPTY, hasBody } from './middleware/content.js';
import { Idempotency, isSafe } from './middleware/core.js';
import { holdResponse, sendExactly } from './middleware/hold-response.js';
import { keepContextInEvents, keepContextInHandler } from './middleware/keep-context.js';
import type { IdempotencyOptions } from './middleware/options.js';
import { decidesOutcome } from './middleware/outcome-watch.js';
import { recordStream } from './middleware/record-stream.js';
import type { Recording } from './middleware/recording.js';
import { isReplay, ROUTES_OWN_HEADERS } from './middleware/replies.js';
import { contextOf, type RouteContext, type RouteTransaction, runningIn } from './middleware/route-transaction.js';

export type { IdempotencyOptions } from './middleware/options.js';
export type { StoredAnswer } from './middleware/replies.js';
export type { RouteContext } from './middleware/route-transaction.js';

/** Gives a route that runs with `transaction: true` its `tx`, `client`, `emit` and the rest. It throws for any other. */
export function transactionOf(request: FastifyRequest): RouteContext {
  return contextOf(request);
}

export interface IdempotencyHooks {
  preValidation: preValidationHookHandler;
  preHandler: preHandlerHookHandler;
  onError: onErrorHookHandler;
  onSend: onSendHookHandler<unknown>;
}

interface Progress {
  recording: Recording;
  state: 'running' | 'storing' | 'sent';
}

/** A plugin that makes the routes of its context run once for each `Idempotency-Key`. `hooks` does so for one route. */
export function idempotency(
  once: Pick<Once, 'guard'>,
  options: IdempotencyOptions<FastifyRequest>,
): FastifyPluginCallback & { hooks: IdempotencyHooks } {
  const hooks = hooksFor(new Idempotency(once, options));
  const plugin: FastifyPluginCallback = (app, _options, done) => {
    app.addHook('preValidation', hooks.preValidation);
    app.addHook('preHandler', hooks.preHandler);
    app.addHook('onError', hooks.onError);
    app.addHook('onSend', hooks.onSend);
    done();
  };
  return Object.assign(plugin, { hooks, [Symbol.for('skip-override')]: true });
}

function hooksFor(core: Idempotency<FastifyRequest>): IdempotencyHooks {
  const contents = new WeakMap<FastifyRequest, Content>();
  const progressByRequest = new WeakMap<FastifyRequest, Progress>();
  return {
    // The body is digested before validation, which adds defaults and drops fields. A release that changes those must
    // not turn a retry into a conflict.
    preValidation(request, _reply, done) {
      if (isSafe(request.method)) return done();
      contentOf(request).then((content) => {
        // The form is copied, since validation may drop the field that holds the key.
        contents.set(request, { ...content, form: content.form && { ...content.form } });
        done();
      }, done);
    },

    preHandler(request, reply, done) {
      if (request.is404) return done();
      const deciding = core.decide(request, {
        method: request.method,
        url: request.originalUrl,
        keyHeader: request.headers['idempotency-key'] as string | undefined,
        contentType: request.headers['content-type'],
        content: async () => contents.get(request) ?? contentOf(request),
      });
      deciding
        .then((decision) => {
          if (reply.sent) {
            const tooLate = new Error('It ended before its route ran.');
            if (decision.kind === 'record') decision.recording.fail(tooLate);
            if (decision.kind === 'transact') decision.transaction.fail(tooLate);
            return;
          }
          if (decision.kind === 'reply') {
            const given = decision.reply;
            // A transaction stores what the `onSend` hooks have made of an answer, so they must not change it again.
            if (core.policy.transaction && isReplay(given)) return sendExactly(reply.raw, given, reply.getHeaders());
            reply.code(given.status).headers(given.headers);
            return void reply.send(given.body.length > 0 ? given.body : undefined);
          }
          if (decision.kind === 'transact') return runInTransaction(request, reply, done, decision.transaction);
          if (decision.kind === 'record') {
            const { recording } = decision;
            const progress: Progress = { recording, state: 'running' };
            progressByRequest.set(request, progress);
            if (reply.raw.destroyed) recording.hangUp();
            reply.raw.on('close', () => recording.hangUp());
            // A route that wrote to `reply.raw` bypasses `onSend`, so only its status can be recorded.
            reply.raw.on('finish', () => progress.state === 'running' && recording.endUnseen(reply.statusCode));
            return recording.watch.run(done);
          }
          done();
        })
        .catch(done);
    },

    onError(request, _reply, thrown, done) {
      runningIn(request)?.sawError(thrown);
      const progress = progressByRequest.get(request);
      if (progress?.state !== 'running') return done();
      if (decidesOutcome(thrown)) progress.recording.fail(thrown);
      // The handler is still at work, so its 503 must not free the key.
      else if (thrown?.code === 'FST_ERR_HANDLER_TIMEOUT') progress.recording.breakOff(thrown);
      else progress.recording.watch.sawOtherError(thrown);
      done();
    },

    onSend(request, reply, payload, done) {
      const progress = progressByRequest.get(request);
      if (!progress || progress.state === 'sent') return done(null, payload);
      // An async handler that calls `send` and returns nothing makes Fastify send again, as nothing has gone out yet.
      if (progress.state === 'storing') return;
      progress.state = 'storing';
      store(reply, payload, progress.recording)
        .finally(() => {
          progress.state = 'sent';
        })
        .then((stored) => done(null, stored))
        .catch((error: Error) => {
          progress.recording.breakOff(error);
          done(error);
        });
    },
  };
}

/** The answer is held at Node's response, below Fastify, so that hijacked replies and late hooks are held too. */
function runInTransaction(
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

async function contentOf({ body, headers, raw }: FastifyRequest): Promise<Content> {
  // HTTP/2 need not declare a body, but one without a type never gets this far.
  const mayHaveBody = hasBody(headers) || (raw.httpVersionMajor > 1 && headers['content-type'] !== undefined);
  return body === undefined && !mayHaveBody ? EMPTY : contentOfParsed(body, headers['content-type']);
}

/** Records a route's answer, and gives the payload to send in place of `payload`. */
async function store(reply: FastifyReply, payload: unknown, recording: Recording): Promise<unknown> {
  const response = Object.prototype.toString.call(payload) === '[object Response]' ? (payload as Response) : undefined;
  const status = response?.status ?? reply.statusCode;
  const headers = reply.getHeaders();
  let body = response ? response.body : payload;
  // Only a stream's declared length is trusted. Fastify corrects a wrong length for other payloads, and that of a
  // fetched Response is the one before decoding.
  const length = isStream(payload) ? headers['content-length'] : undefined;
  recording.begin(status, { ...headers, ...Object.fromEntries(response?.headers ?? []), 'content-length': length });
  if (isStream(body) && !recording.ended) body = await recordStream(body, recording);
  else {
    if (!recording.ended) recording.add(Buffer.from((body ?? '') as string));
    recording.end();
  }
  const replacement = recording.ended ? await recording.stored : undefined;
  if (replacement) {
    for (const name of ROUTES_OWN_HEADERS) reply.removeHeader(name);
    reply.code(replacement.status).headers(replacement.headers);
    return replacement.body;
  }
  // The status and type are restored, because the error handler has changed them if the handler threw after its `send`.
  reply.code(status);
  if (headers['content-type']) reply.header('content-type', headers['content-type']);
  // Fastify adds Content-Length to a Buffer, and a message may not have Transfer-Encoding as well.
  if (Buffer.isBuffer(body)) reply.removeHeader('transfer-encoding');
  if (!response?.body) return response ?? body;
  return new Response(body instanceof Readable ? Readable.toWeb(body) : (body as Buffer), response);
}

function isStream(body: unknown): body is AsyncIterable<Uint8Array | string> {
  return Symbol.asyncIterator in Object(body);
}
