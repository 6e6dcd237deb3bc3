import type { ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
import type { Context, Env, MiddlewareHandler, Next } from 'hono';
import type { StatusCode } from 'hono/utils/http-status';
import type { Once } from '../define/once.js';
import { bodyTooLarge, type Content, contentOfBytes, contentOfForm, EMPTY, UNSEEN } from './middleware/content.js';
import { Idempotency } from './middleware/core.js';
import { holdResponse } from './middleware/hold-response.js';
import type { IdempotencyOptions } from './middleware/options.js';
import { decidesOutcome } from './middleware/outcome-watch.js';
import { recordStream } from './middleware/record-stream.js';
import type { Recording } from './middleware/recording.js';
import { type Reply, ROUTES_OWN_HEADERS } from './middleware/replies.js';
import { contextOf, type RouteContext, type RouteTransaction } from './middleware/route-transaction.js';

export type { IdempotencyOptions } from './middleware/options.js';
export type { StoredAnswer } from './middleware/replies.js';
export type { RouteContext } from './middleware/route-transaction.js';

/** The header by which a response tells @hono/node-server that Node's own response has been written to. */
const ALREADY_SENT = 'x-hono-already-sent';

/** Gives a route that runs with `transaction: true` its `tx`, `client`, `emit` and the rest. It throws for any other. */
export function transactionOf(context: Context): RouteContext {
  return contextOf(context);
}

/** Makes the routes after it run once for each `Idempotency-Key`. */
// biome-ignore lint/suspicious/noExplicitAny: Hono's own default, which fits an app with any variables
export function idempotency<AppEnv extends Env = any>(
  once: Pick<Once, 'guard'>,
  options: IdempotencyOptions<Context<AppEnv>>,
): MiddlewareHandler<AppEnv> {
  const core = new Idempotency(once, options);
  return async (context, next) => {
    const { req } = context;
    const { pathname, search } = new URL(req.url);
    const decision = await core.decide(context, {
      method: req.method,
      url: pathname + search,
      keyHeader: req.header('idempotency-key'),
      contentType: req.header('content-type'),
      content: (maxBytes) => contentOf(context, maxBytes),
    });
    if (decision.kind === 'reply') return responseOf(context, decision.reply);
    if (decision.kind === 'unprotected') return next();
    if (decision.kind === 'transact') return runInTransaction(context, next, decision.transaction);

    const { recording } = decision;
    const { signal } = req.raw;
    if (signal.aborted) recording.hangUp();
    signal.addEventListener('abort', () => recording.hangUp());
    try {
      // An app's `onError` may throw again what it does not know.
      await recording.watch.run(next).catch((thrown: unknown) => {
        if (!decidesOutcome(context.error)) throw thrown;
      });
      if (decidesOutcome(context.error)) recording.fail(context.error);
      else {
        if (context.error) recording.watch.sawOtherError(context.error);
        if (context.finalized) await record(context, recording);
      }
    } finally {
      // With no response, or after a throw that Hono does not handle, the server answers 500.
      if (!recording.head) {
        recording.endUnseen(500);
        await recording.stored;
      }
    }
    const replacement = recording.ended ? await recording.stored : undefined;
    if (!replacement) return;
    for (const name of ROUTES_OWN_HEADERS) context.header(name, undefined);
    context.res = responseOf(context, replacement);
  };
}

function responseOf(context: Context, { status, headers, body }: Reply): Response {
  return context.newResponse(bodyFor(status, body), status as StatusCode, headers);
}

function bodyFor(status: number, body: Buffer): Uint8Array<ArrayBuffer> | null {
  return body.length === 0 || [204, 205, 304].includes(status) ? null : new Uint8Array(body);
}

async function runInTransaction(context: Context, next: Next, transaction: RouteTransaction): Promise<void> {
  const earlierHeaders = new Headers(context.newResponse(null).headers);
  // Under @hono/node-server, a route can write to Node's response itself.
  const outgoing: ServerResponse | undefined = context.env?.outgoing;
  if (outgoing) holdResponse(outgoing, transaction, { onlyIfWritten: true });
  let unhandled: { thrown: unknown } | undefined;
  // The route is not awaited, since a timeout must be answered while it is still at work.
  transaction
    .run(async () => {
      await next().catch((thrown: unknown) => {
        // An app's `onError` may throw again what it does not know.
        if (!transaction.ended && !decidesOutcome(thrown)) unhandled = { thrown };
        throw thrown;
      });
      await collect(context, transaction);
    })
    .catch((thrown: unknown) => transaction.fail(thrown));
  const reply = await transaction.settled;
  if (outgoing?.headersSent) {
    if (!isAlreadySent(context)) replaceResponse(context, new Response(null, { headers: { [ALREADY_SENT]: 'true' } }));
    return;
  }
  if (unhandled) throw unhandled.thrown;
  const { status, body } = reply ?? { status: context.res.status, body: transaction.body };
  const headers = reply ? earlierHeaders : new Headers(context.res.headers);
  for (const name of ['content-length', 'transfer-encoding']) headers.delete(name);
  for (const [name, value] of Object.entries(reply?.headers ?? {})) headers.set(name, value);
  replaceResponse(context, new Response(bodyFor(status, body), { status, headers }));
}

function isAlreadySent(context: Context): boolean {
  return context.finalized && context.res.headers.has(ALREADY_SENT);
}

/** Reads the route's whole answer into its transaction. */
async function collect(context: Context, transaction: RouteTransaction): Promise<void> {
  if (context.error) transaction.sawError(context.error);
  if (transaction.head || isAlreadySent(context)) return;
  if (!context.finalized) throw new Error('The route gave no response.');
  const { status, headers, body } = context.res;
  transaction.begin(status, Object.fromEntries(headers));
  for await (const chunk of body ?? []) {
    transaction.add(Buffer.from(chunk));
    if (transaction.ended) return;
  }
  transaction.end();
}

/**
 * The old response is unset first. Otherwise Hono would merge the two into a new one, with the headers of both, and a
 * length that the server could no longer tell.
 */
function replaceResponse(context: Context, response: Response): void {
  context.res = undefined;
  context.res = response;
}

async function record(context: Context, recording: Recording): Promise<void> {
  const { status, headers, body } = context.res;
  recording.begin(status, Object.fromEntries(headers));
  if (!body || recording.overruled) return recording.end();
  const recorded = await recordStream(body, recording);
  const response = new Response(recorded instanceof Readable ? Readable.toWeb(recorded) : recorded, {
    status,
    headers,
  });
  // The server adds Content-Length to a Buffer, and a message may not have Transfer-Encoding as well.
  if (Buffer.isBuffer(recorded)) response.headers.delete('transfer-encoding');
  replaceResponse(context, response);
}

async function contentOf({ req }: Context, maxBytes: number): Promise<Content> {
  const type = req.header('content-type');
  if (req.bodyCache.formData && !req.bodyCache.arrayBuffer) return contentOfForm(await req.formData());
  if (Object.keys(req.bodyCache).length > 0) return contentOfBytes(Buffer.from(await req.arrayBuffer()), type);
  if (req.raw.bodyUsed) return UNSEEN;
  const copy = req.raw.clone().body;
  if (!copy) return EMPTY;
  const chunks: Uint8Array[] = [];
  let size = 0;
  // The copy is not cancelled, because cancelling one branch of a clone waits for the other, for ever.
  for await (const chunk of copy.values({ preventCancel: true })) {
    size += chunk.length;
    if (size > maxBytes) throw bodyTooLarge(maxBytes);
    chunks.push(chunk);
  }
  return contentOfBytes(Buffer.concat(chunks), type);
}
