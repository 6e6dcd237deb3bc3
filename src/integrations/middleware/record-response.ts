import type { ServerResponse } from 'node:http';
import { finished, type Readable } from 'node:stream';
import type { Recording } from './recording.js';
import { type Reply, ROUTES_OWN_HEADERS } from './replies.js';

type Method = (...args: unknown[]) => unknown;
type PatchedMethods = Record<'writeHead' | 'write' | 'end' | 'destroy' | 'emit', Method>;

export function sendReply(response: ServerResponse, { status, headers, body }: Reply): void {
  response.statusCode = status;
  for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
  response.end(body);
}

/** Records what a route writes to Node's response, and holds back the end until it is stored. */
export function recordResponse(response: ServerResponse, recording: Recording): void {
  const methods = response as unknown as PatchedMethods;
  const { writeHead, write, end, destroy } = methods;
  // Calls that would complete the answer are held until it is stored. After that, every call passes straight through.
  const held: (() => unknown)[] = [];
  let stored = false;
  // The headers are recorded before the call is passed on, because an outer compressor then adds headers that do not
  // fit the bytes seen here.
  const begin = (): void => recording.begin(response.statusCode, response.getHeaders());

  methods.writeHead = (...args) => {
    if (!stored) recording.begin(Number(args[0]), { ...response.getHeaders(), ...headersAmong(args) });
    return recording.overruled && !stored ? response : writeHead.apply(response, args);
  };
  methods.write = (...args) => {
    if (stored) return write.apply(response, args);
    begin();
    recording.add(bytesAmong(args));
    if (!recording.ended && !recording.clientGone) return write.apply(response, args);
    const callback = args.at(-1);
    if (typeof callback === 'function') process.nextTick(args.pop() as Method);
    if (!recording.clientGone) held.push(() => write.apply(response, args));
    return true;
  };
  methods.end = (...args) => {
    if (stored) return end.apply(response, args);
    const bytes = bytesAmong(args);
    if (!recording.ended) {
      begin();
      recording.add(bytes);
      recording.end();
      if (!recording.overruled) markEnded(response, bytes.length);
    }
    held.push(() => end.apply(response, args));
    return response;
  };
  methods.destroy = (...args) => {
    if (!recording.ended) recording.breakOff(args[0]);
    return destroy.apply(response, args);
  };

  const releaseClose = watchHangUp(response, recording);
  recording.stored
    .then((reply) => {
      const calls = held.splice(0);
      stored = true;
      Reflect.deleteProperty(response, 'writableEnded');
      if (!reply) for (const call of calls) call();
      else if (response.headersSent) response.destroy();
      else {
        for (const name of ROUTES_OWN_HEADERS) response.removeHeader(name);
        sendReply(response, reply);
      }
    })
    .catch((error: Error) => response.destroy(error))
    .finally(releaseClose);
}

/**
 * Makes the response look ended to the app while its end is held back. `writeHead` fixes the headers and sends nothing
 * yet.
 */
function markEnded(response: ServerResponse, length: number): void {
  Object.defineProperty(response, 'writableEnded', { value: true, configurable: true });
  if (response.headersSent) return;
  const framed = ['content-length', 'transfer-encoding', 'trailer'].some((name) => response.hasHeader(name));
  if (!framed && ![204, 304].includes(response.statusCode)) response.setHeader('content-length', length);
  response.writeHead(response.statusCode);
}

/**
 * Tells the recording when the client hangs up. A pipe stops at `close`, so that event is held while a pipe is feeding
 * the answer. Returns the function that emits the held event.
 */
function watchHangUp(response: ServerResponse, recording: Recording): () => void {
  const methods = response as unknown as PatchedMethods;
  const { emit } = methods;
  let piping = false;
  let broken: Error | undefined;
  let closeIsHeld = false;
  response.on('pipe', (source: Readable) => {
    piping = true;
    finished(source, { writable: false }, (error) => {
      piping = false;
      broken = error ?? undefined;
      if (broken && (recording.clientGone || recording.head)) recording.breakOff(broken);
    });
  });
  methods.emit = (...args) => {
    if (args[0] !== 'close' || recording.ended) return emit.apply(response, args);
    recording.hangUp();
    if (broken) recording.breakOff(broken);
    // With the client gone, writes no longer wait for anything, so a writer that waits for `drain` is woken.
    emit.call(response, 'drain');
    closeIsHeld = piping;
    return closeIsHeld || emit.apply(response, args);
  };
  if (response.destroyed) recording.hangUp();
  return () => void (closeIsHeld && emit.call(response, 'close'));
}

export function bytesAmong([chunk, encoding]: unknown[]): Uint8Array {
  if (typeof chunk !== 'string') return chunk instanceof Uint8Array ? chunk : new Uint8Array();
  return Buffer.from(chunk, typeof encoding === 'string' ? (encoding as BufferEncoding) : undefined);
}

/**
 * Reads the headers among the arguments of `writeHead`: an object, a list of pairs or a flat list. `getHeaders` may
 * show none of them.
 */
export function headersAmong(args: unknown[]): Record<string, string[]> {
  const given = args.find((arg) => typeof arg === 'object') ?? {};
  const flat: unknown[] = !Array.isArray(given) || Array.isArray(given[0]) ? pairsOf(given).flat() : given;
  const headers: Record<string, string[]> = {};
  for (let at = 0; at < flat.length; at += 2) {
    const name = String(flat[at]).toLowerCase();
    headers[name] = [...(headers[name] ?? []), ...[flat[at + 1]].flat().map(String)];
  }
  return headers;
}

function pairsOf(given: object): unknown[] {
  return Array.isArray(given) ? given : Object.entries(given);
}
