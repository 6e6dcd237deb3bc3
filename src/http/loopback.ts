import type { IncomingHttpHeaders } from 'node:http';

const NAMES = String.raw`localhost|127(?:\.\d{1,3}){3}`;
const LISTEN_HOST = new RegExp(`^(?:${NAMES}|::1)$`, 'i');
const AUTHORITY = String.raw`(?:${NAMES}|\[::1\])(?::\d+)?`;
const HOST_HEADER = new RegExp(`^${AUTHORITY}$`, 'i');
const ORIGIN_HEADER = new RegExp(`^https?://${AUTHORITY}$`, 'i');

export function isLoopback(host: string): boolean {
  return LISTEN_HOST.test(host);
}

export function isLoopbackHostHeader(host = ''): boolean {
  return HOST_HEADER.test(host);
}

/**
 * Listening on loopback does not keep out a web page in a browser on this machine. A page that points its own
 * name at 127.0.0.1 shows in Host; a form or script shows in Origin, and an image or link in Sec-Fetch-Site.
 */
export function isLocalCaller({ host = '', origin, 'sec-fetch-site': site }: IncomingHttpHeaders): boolean {
  if (!HOST_HEADER.test(host)) return false;
  return origin === undefined ? site !== 'cross-site' : ORIGIN_HEADER.test(origin);
}
