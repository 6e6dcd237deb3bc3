import type { ServerResponse } from 'node:http';
import type { AbstractHttpAdapter } from '@nestjs/core';
import type { Request, Response } from 'express';
import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type { Once } from '../../define/once.js';
import { idempotency as forExpress, idempotencyErrors } from '../express.js';
import { idempotency as forFastify, type IdempotencyHooks } from '../fastify.js';
import type { IdempotencyOptions } from '../middleware/options.js';
import { sendReply } from '../middleware/record-response.js';
import type { Reply } from '../middleware/replies.js';

type Next = (error?: unknown) => void;

/** One route's middleware. Each method calls `next` unless the middleware sends the answer itself. */
export interface Middleware<Req = object, Res = object> {
  enter(request: Req, response: Res, next: Next): void;
  sawError(thrown: unknown, request: Req, response: Res, next: () => void): void;
}

/** What differs between Nest's HTTP platforms. */
export interface Platform<Req = object, Res = object> {
  middleware(once: Once, options: IdempotencyOptions<Req>): Middleware<Req, Res>;
  nodeResponse(response: Res): ServerResponse;
  send(response: Res, reply: Reply): void;
  /** The methods with which Nest, an interceptor or a filter would answer a second time. */
  answeringMethods: readonly string[];
}

const express: Platform<Request, Response> = {
  middleware: (once, options) => ({ enter: forExpress(once, options), sawError: idempotencyErrors }),
  nodeResponse: (response) => response,
  send: (response, reply) => sendReply(response, reply),
  answeringMethods: ['setHeader', 'removeHeader', 'writeHead', 'send', 'json', 'redirect', 'render', 'end'],
};

const hooksByRequest = new WeakMap<FastifyRequest, IdempotencyHooks>();

const fastify: Platform<FastifyRequest, FastifyReply> = {
  middleware(once, options) {
    const { hooks } = forFastify(once, options);
    return {
      enter(request, reply, next) {
        hooksByRequest.set(request, hooks);
        hooks.preHandler.call(request.server, request, reply, next);
      },
      sawError: (thrown, request, reply, next) =>
        hooks.onError.call(request.server, request, reply, thrown as FastifyError, next),
    };
  },
  nodeResponse: (reply) => reply.raw,
  send: (reply, { status, headers, body }) => void reply.code(status).headers(headers).send(body),
  answeringMethods: ['send', 'redirect', 'view'],
};

export function platformOf(response: object): Platform {
  return ('raw' in response ? fastify : express) as Platform;
}

/** Fastify takes no hook once it has started, so these pass each request on to the hooks that an interceptor chose. */
export function prepareAdapter(adapter: AbstractHttpAdapter | undefined): void {
  if (adapter?.getType() !== 'fastify') return;
  const server = adapter.getInstance<FastifyInstance>();
  server.addHook('onError', (request, reply, thrown, done) => {
    const hooks = hooksByRequest.get(request);
    if (hooks) hooks.onError.call(server, request, reply, thrown, done);
    else done();
  });
  server.addHook('onSend', (request, reply, payload, done) => {
    const hooks = hooksByRequest.get(request);
    if (hooks) hooks.onSend.call(server, request, reply, payload, done);
    else done(null, payload);
  });
}
