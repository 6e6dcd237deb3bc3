import { randomUUID } from 'node:crypto';

/** Names one connection of Onceward's. Its locks and claims begin with this name, so that others can tell whose they are. */
export type Holder = string;

export const HOLDER_LENGTH = 8;

export function newHolder(): Holder {
  return randomUUID().slice(0, HOLDER_LENGTH);
}

/** A random UUID that begins with the holder's name. */
export function tokenOf(holder: Holder): string {
  return holder + randomUUID().slice(HOLDER_LENGTH);
}

export function holderOf(token: string): Holder {
  return token.slice(0, HOLDER_LENGTH);
}
