import type { ServerResponse } from 'node:http';
import { finished, type Readable } from 'node:stream';
import { bytesAmong, headersAmong } from './record-response.js';
import type { HeaderValues, Reply } from './replies.js';
import type { RouteTransaction } from './route-transaction.js';

type Method = (...args: unknown[]) => unknown;

export interface HoldOptions {
  /** The headers that were set before the route ran, which are all that a reply in its place keeps. */
  earlierHeaders?: HeaderValues;
  /** The framework sends the answer itself, unless the route has written to the response. */
  onlyIfWritten?: boolean;
}

/**
 * Keeps all that a route writes to Node's response from the socket. Once the transaction is over, it sends that answer
 * whole, or the reply that takes its place. Call it outside the transaction's context, so that whatever listens for the
 * end of the response, and the next request on the connection, are outside it too.
 */
export function holdResponse(response: ServerResponse, transaction: RouteTransaction, options: HoldOptions = {}): void {
  const held = new HeldResponse(response, transaction, copyOf(options.earlierHeaders ?? response.getHeaders()));
  transaction.settled
    .then((reply) => (options.onlyIfWritten && !held.written ? held.release() : held.send(reply)))
    .catch((error: Error) => response.destroy(error));
}

/** Sends a reply as it is, past any middleware that would change its body or add a cookie for the route. */
export function sendExactly(response: ServerResponse, { status, headers, body }: Reply, earlier: HeaderValues): void {
  const { writeHead, end } = Object.getPrototypeOf(response) as Record<'writeHead' | 'end', Method>;
  const kept = Object.entries(earlier).filter(([name]) => !/^(content-encoding|trailer)$/.test(name));
  setHeaders(response, framed(status, { ...Object.fromEntries(kept), ...headers }, body));
  writeHead.call(response, status);
  end.call(response, body);
}

class HeldResponse {
  /** Whether the route has begun an answer on this response. */
  written = false;
  /** Calls are collected while `holding`, passed on when `released`, and dropped once the answer is `replaced`. */
  private state: 'holding' | 'released' | 'replaced' = 'holding';
  private endCalled = false;
  private closeIsHeld = false;
  private readonly original: Record<string, Method | undefined> = {};

  constructor(
    private readonly response: ServerResponse,
    private readonly transaction: RouteTransaction,
    private readonly earlierHeaders: HeaderValues,
  ) {
    this.intercept('writeHead', (...args) => this.writeHead(args));
    this.intercept('flushHeaders', () => this.begin());
    this.intercept('write', (...args) => this.write(args));
    this.intercept('end', (...args) => this.end(args));
    this.intercept('destroy', (error) => this.breakOff(error));
    for (const name of ['writeEarlyHints', 'writeProcessing']) this.intercept(name, (...args) => callBack(args));
    // To the app, the response looks as it would if its calls had gone through.
    Object.defineProperties(response, {
      headersSent: { get: () => this.written, configurable: true },
      writableEnded: { get: () => this.endCalled, configurable: true },
    });
    this.holdClose();
    response.on('pipe', (source: Readable) => {
      // Until the first byte, the app can still answer for a source that fails.
      finished(source, { writable: false }, (error) => {
        if (error && (this.written || response.destroyed)) this.breakOff(error);
      });
    });
  }

  release(): void {
    this.state = 'released';
    Reflect.deleteProperty(this.response, 'headersSent');
    Reflect.deleteProperty(this.response, 'writableEnded');
    if (this.closeIsHeld) process.nextTick(() => this.response.emit('close'));
  }

  send(reply: Reply | undefined): void {
    const { response, transaction } = this;
    this.release();
    if (reply) this.replaceWith(reply);
    else if (transaction.head) {
      const { head, body } = transaction;
      setHeaders(response, framed(head.status, head.headers, body));
      this.original.writeHead?.call(response, head.status);
      this.original.end?.call(response, body);
    }
  }

  private replaceWith(reply: Reply): void {
    const { response } = this;
    if (response.req.httpVersionMajor < 2) response.statusMessage = '';
    sendExactly(response, reply, this.earlierHeaders);
    this.state = 'replaced';
    // A route that has timed out may still answer. Node would throw at it, which ends the process under Express 4.
    for (const name of ['setHeader', 'appendHeader', 'removeHeader']) this.intercept(name, () => response);
  }

  private intercept(name: string, instead: Method): void {
    const original: Method | undefined = Reflect.get(this.response, name);
    if (!original) return;
    this.original[name] = original;
    const method: Method = (...args) =>
      this.state === 'released' ? original.apply(this.response, args) : instead(...args);
    Reflect.set(this.response, name, method);
  }

  /** A hang-up is kept from the route until it has answered, since a pipe would stop at it and never end the answer. */
  private holdClose(): void {
    const emit = this.response.emit.bind(this.response) as Method;
    this.response.emit = (...args: unknown[]): boolean => {
      if (args[0] !== 'close' || this.state !== 'holding') return emit(...args) as boolean;
      this.closeIsHeld = true;
      return true;
    };
  }

  /** It goes through the response's own method, where middleware behind ours adds its headers. */
  private begin(): void {
    if (!this.written) this.response.writeHead(this.response.statusCode);
  }

  private writeHead(args: unknown[]): ServerResponse {
    const { response, transaction } = this;
    if (this.state === 'replaced') return response;
    const status = Number(args[0]);
    // Node would find this out only after the commit.
    if (!(status >= 200 && status <= 599)) throw new RangeError(`A route cannot answer with the status ${status}.`);
    if (this.written) {
      if (status >= 400) this.breakOff(new Error(`The route changed its status to ${status} in mid-answer.`));
      return response;
    }
    for (const [name, values] of Object.entries(headersAmong(args))) {
      response.setHeader(name, values.length === 1 ? String(values[0]) : values);
    }
    if (typeof args[1] === 'string') response.statusMessage = args[1];
    response.statusCode = status;
    this.written = true;
    transaction.begin(status, copyOf(response.getHeaders()));
    return response;
  }

  private write(args: unknown[]): boolean {
    this.begin();
    this.transaction.add(bytesAmong(args));
    // A writer whose answer is no longer wanted is made to wait, or an endless one would never stop.
    if (this.transaction.ended) return false;
    callBack(args);
    return true;
  }

  private end(args: unknown[]): ServerResponse {
    const { response, transaction } = this;
    this.begin();
    this.endCalled = true;
    // An error handler that does not look at `headersSent` would otherwise complete half a success with its own text.
    if (response.statusCode >= 400 && response.statusCode !== transaction.head?.status) {
      this.breakOff(new Error(`The route changed its status to ${response.statusCode} in mid-answer.`));
    }
    transaction.add(bytesAmong(args));
    transaction.end();
    const callback = args.find((arg) => typeof arg === 'function');
    if (callback) finished(response, () => callback());
    return response;
  }

  private breakOff(cause: unknown): ServerResponse {
    if (!this.transaction.ended) this.transaction.fail(cause ?? new Error('The route broke off its answer.'));
    return this.response;
  }
}

function callBack(args: unknown[]): void {
  const callback = args.find((arg) => typeof arg === 'function');
  if (callback) process.nextTick(callback);
}

/** Lists are copied too, since frameworks add a cookie to the list that is there. */
function copyOf(headers: HeaderValues): HeaderValues {
  return Object.fromEntries(
    Object.entries(headers).map(([name, value]) => [name, Array.isArray(value) ? [...value] : value]),
  );
}

/** Gives a whole body its length, unless trailers follow it, which need chunks. */
function framed(status: number, headers: HeaderValues, body: Buffer): HeaderValues {
  if (headers.trailer !== undefined) return headers;
  const length = status === 204 || status === 304 ? undefined : body.length;
  return { ...headers, 'transfer-encoding': undefined, 'content-length': length };
}

/** Makes these the response's only headers. */
function setHeaders(response: ServerResponse, headers: HeaderValues): void {
  for (const name of response.getHeaderNames()) if (headers[name] === undefined) response.removeHeader(name);
  for (const [name, value] of Object.entries(headers)) {
    // One that is unchanged is left alone, and so keeps the case of its name.
    if (value !== undefined && value !== response.getHeader(name)) response.setHeader(name, value);
  }
}
