import { randomUUID } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';

// Stands in for the login that your app has already. It asks for no password, so keep it on localhost.

const MAX_SESSIONS = 1000;
const users = new Map<string, string>();

/** A browser adds cookies to other pages' requests too, and SameSite lets sibling domains and other ports pass. */
function isFromOwnPage(headers: IncomingHttpHeaders): boolean {
  return ['same-origin', 'none', undefined].includes(headers['sec-fetch-site']);
}

/** Gives the Set-Cookie header of a new session. */
export function logIn(user: string, headers: IncomingHttpHeaders): string | undefined {
  if (!/^[\p{L}\d]{1,40}$/u.test(user) || !isFromOwnPage(headers)) return undefined;
  const session = randomUUID();
  users.set(session, user);
  const [oldest = ''] = users.keys();
  if (users.size > MAX_SESSIONS) users.delete(oldest);
  return `session=${session}; Path=/; HttpOnly; SameSite=Strict`;
}

export function userOf(headers: IncomingHttpHeaders): string | undefined {
  const session = /(?:^|; )session=([\w-]+)/.exec(headers.cookie ?? '')?.[1];
  return session && isFromOwnPage(headers) ? users.get(session) : undefined;
}
