import type { FastifyInstance, FastifyRequest } from 'fastify';
import { parseJson } from '../request/json.js';

/** The input limit applies to compact JSON. A body may be larger by its indentation and `\u` escapes. */
export function bodyLimitFor(inputBytes: number): number {
  return 4 * inputBytes + 64 * 1024;
}

export function bodyOf(request: FastifyRequest, bytes: Buffer): unknown {
  if (request.routeOptions.config.auth === false) return bytes;
  return bytes.length === 0 || request.is404 ? null : parseJson(bytes);
}

/** Reads every body as JSON, since `curl -d` and many clients declare another type or none. */
export function readBodies(http: FastifyInstance): void {
  http.removeAllContentTypeParsers();
  http.addContentTypeParser('*', { parseAs: 'buffer' }, (request, bytes: Buffer, done) => {
    let body: unknown;
    try {
      body = bodyOf(request, bytes);
    } catch (error) {
      return done(error as Error);
    }
    done(null, body);
  });
}
