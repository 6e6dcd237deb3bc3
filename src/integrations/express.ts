import { finished } from 'node:stream';
import type { ErrorRequestHandler, NextFunction, Request, RequestHandler, Response } from 'express';
import type { Once } from '../define/once.js';
import { bodyTooLarge, type Content, contentOfBytes, contentOfParsed, EMPTY, hasBody } from './middleware/content.js';
import { Idempotency } from './middleware/core.js';
import { holdResponse } from './middleware/hold-response.js';
import { keepContextInEvents, keepContextInHandler } from './middleware/keep-context.js';
import type { IdempotencyOptions } from './middleware/options.js';
import { decidesOutcome } from './middleware/outcome-watch.js';
import { recordResponse, sendReply } from './middleware/record-response.js';
import type { Recording } from './middleware/recording.js';
import { contextOf, type RouteContext, type RouteTransaction, runningIn } from './middleware/route-transaction.js';

export type { IdempotencyOptions } from './middleware/options.js';
export type { StoredAnswer } from './middleware/replies.js';
export type { RouteContext } from './middleware/route-transaction.js';

/** Gives a route that runs with `transaction: true` its `tx`, `client`, `emit` and the rest. It throws for any other. */
export function transactionOf(request: Request): RouteContext {
  return contextOf(request);
}

const RECORDING = Symbol.for('onceward.recording');

/** Makes the routes after it run once for each `Idempotency-Key`. For Express 4 and 5. */
export function idempotency(once: Pick<Once, 'guard'>, options: IdempotencyOptions<Request>): RequestHandler {
  const core = new Idempotency(once, options);
  return (request, response, next) => {
    const deciding = core.decide(request, {
      method: request.method,
      url: request.originalUrl,
      keyHeader: request.get('idempotency-key'),
      contentType: request.get('content-type'),
      content: (maxBytes) => contentOf(request, maxBytes),
      // connect-timeout sets this property. Its answer is a plain 503, which would not show that it was a timeout.
      timedOut: () => Reflect.get(request, 'timedout') === true,
    });
    deciding
      .then((decision) => {
        if (decision.kind === 'reply') {
          // Discards what is left of a body that was too large.
          request.resume();
          return sendReply(response, decision.reply);
        }
        if (decision.kind === 'transact') return runInTransaction(request, response, next, decision.transaction);
        if (decision.kind === 'record') {
          const { recording } = decision;
          if (cannotRun(request, response)) return recording.fail(new Error('It ended before its route ran.'));
          Reflect.set(request, RECORDING, recording);
          recordResponse(response, recording);
          watchRoutes(request);
          // A parser may call `next` from an event of the request, which comes from outside the route's context.
          const emit = request.emit.bind(request) as (...args: unknown[]) => boolean;
          request.emit = (...args: unknown[]) => recording.watch.run(() => emit(...args));
          return recording.watch.run(next);
        }
        next();
      })
      .catch(next);
  };
}

function runInTransaction(
  request: Request,
  response: Response,
  next: NextFunction,
  transaction: RouteTransaction,
): void {
  if (cannotRun(request, response)) transaction.fail(new Error('It ended before its route ran.'));
  else {
    holdResponse(response, transaction);
    watchRoutes(request);
    keepContextInEvents(request, transaction);
    transaction.run(next);
  }
}

/** Whether a timeout has answered meanwhile, or a hang-up has taken the body that the route has yet to read. */
function cannotRun(request: Request, response: Response): boolean {
  return response.headersSent || (hasBody(request.headers) && !request.readableEnded && !request.socket.readable);
}

/**
 * Lets the middleware see `inDoubt` and `reject`. Routes get it by themselves: mount it only after
 * handlers that were added with `use`, and before your own error handler.
 */
export const idempotencyErrors: ErrorRequestHandler = (thrown, request, response, next) => {
  const transaction = runningIn(request);
  if (transaction) {
    transaction.sawError(thrown);
    if (!transaction.ended) next(thrown);
    // Express closes the connection for an error in mid-answer, so the error waits until the caller has been answered.
    else if (!decidesOutcome(thrown)) finished(response, () => next(thrown));
    return;
  }
  const recording: Recording | undefined = Reflect.get(request, RECORDING);
  if (!recording || recording.ended) return next(thrown);
  if (decidesOutcome(thrown)) return recording.fail(thrown);
  recording.watch.sawOtherError(thrown);
  if (response.headersSent) recording.breakOff(thrown);
  next(thrown);
};

/**
 * Adds `idempotencyErrors` to each route that the request matches, because Express shows an error only to later
 * handlers. If that were left to the user, a missed `inDoubt` would let the route run again. In a transaction, it
 * also makes each of the route's handlers run in that.
 */
function watchRoutes(request: Request): void {
  const method = request.method.toLowerCase();
  const watched = Symbol.for(`onceward.watched.${method}`);
  let route: Request['route'];
  const set = (matched: Request['route']): void => {
    route = matched;
    if (!route?.methods) return;
    if (runningIn(request)) for (const layer of route.stack) keepContextInHandler(layer, 'handle');
    if (route[watched]) return;
    route[watched] = true;
    route[route.methods[method] ? method : 'all'](idempotencyErrors);
  };
  set(request.route);
  Object.defineProperty(request, 'route', { get: () => route, set, configurable: true, enumerable: true });
}

async function contentOf(request: Request, maxBytes: number): Promise<Content> {
  const type = request.get('content-type');
  if (!hasBody(request.headers)) return EMPTY;
  const taken = request.readableDidRead || request.readableEnded;
  return taken ? contentOfParsed(request.body, type) : contentOfBytes(await peek(request, maxBytes), type);
}

/** Reads the body and puts it back for the app's own parser. Node's `requestTimeout` bounds the wait. */
function peek(request: Request, maxBytes: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const stop = (): unknown => request.off('readable', read).off('close', closed);
    const closed = (): void => reject(Object.assign(new Error('The request was cut off.'), { status: 400 }));
    const read = (): void => {
      while (request.readableLength > 0) {
        const chunk: Buffer = request.read();
        chunks.push(chunk);
        size += chunk.length;
      }
      if (size <= maxBytes && !request.complete) return void request.read(0);
      stop();
      if (size > maxBytes) reject(bodyTooLarge(maxBytes));
      else {
        const bytes = Buffer.concat(chunks);
        // The body must be put back in the same tick as the last read, or the stream would end.
        request.unshift(bytes);
        resolve(bytes);
      }
    };
    if (request.destroyed) closed();
    else if (request.complete) read();
    else request.on('readable', read).on('close', closed);
  });
}
