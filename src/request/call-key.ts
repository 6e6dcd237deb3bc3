import { hash } from 'node:crypto';
import type { Identity } from './identity.js';

/**
 * The idempotency key of an outside call. Nothing goes into it that a retry, a deploy or a failover can change.
 * It is a UUID (version 8), the one form that every provider takes.
 */
export function callKey(app: string, { scope, requestId }: Identity, step: string): string {
  const hex = hash('sha256', JSON.stringify([app, scope, requestId, step]));
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-8${hex.slice(13, 16)}-a${hex.slice(17, 20)}-${hex.slice(20, 32)}`;
}
