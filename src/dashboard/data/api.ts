import type { Answer } from '../../http/admin/operations.js';
import type { Bodies } from './shapes.js';

const KEY_ITEM = 'onceward.key';
const DEADLINE_MS = 20_000;
const UNREACHABLE = 'UNREACHABLE';

/**
 * Emits `signed-out` when the operator signs out, `key-needed` or `key-refused` when a call is not let in, and `changed`
 * after an operator's action.
 */
export const apiEvents = new EventTarget();

export class Problem extends Error {
  constructor(
    readonly code: string,
    detail: string,
  ) {
    super(detail);
  }

  /** Whether the action may have taken effect despite this error. */
  get mayHaveTakenEffect(): boolean {
    return this.code === UNREACHABLE || this.code === 'UNAVAILABLE';
  }
}

export function asProblem(error: unknown): Problem {
  return error instanceof Problem ? error : new Problem('UNEXPECTED', String(error));
}

export function hasKey(): boolean {
  return sessionStorage.getItem(KEY_ITEM) !== null;
}

export async function signIn(key: string): Promise<void> {
  await post('app', {}, key);
  sessionStorage.setItem(KEY_ITEM, key);
}

export function signOut(): void {
  sessionStorage.removeItem(KEY_ITEM);
  apiEvents.dispatchEvent(new Event('signed-out'));
}

export async function call<Name extends keyof Bodies>(name: Name, body: Bodies[Name]): Promise<Answer<Name>> {
  const key = sessionStorage.getItem(KEY_ITEM);
  try {
    return (await post(name, body, key)) as Answer<Name>;
  } catch (error) {
    // An answer to an earlier key must not undo a sign-in that came after it.
    if (asProblem(error).code !== 'UNAUTHENTICATED' || key !== sessionStorage.getItem(KEY_ITEM)) throw error;
    sessionStorage.removeItem(KEY_ITEM);
    apiEvents.dispatchEvent(new Event(key === null ? 'key-needed' : 'key-refused'));
    if (key !== null) throw new Problem('UNAUTHENTICATED', 'Your key was refused, so nothing was done.');
    throw error;
  }
}

async function post(name: string, body: object, key: string | null): Promise<unknown> {
  let response: Response;
  let answer: { code?: string; detail?: string } | null;
  try {
    // The URL is relative, so that it works behind a proxy that adds a path.
    response = await fetch(`api/${name}`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', ...(key !== null && { authorization: `Bearer ${key}` }) },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(DEADLINE_MS),
    });
    answer = JSON.parse((await response.text()) || 'null');
  } catch {
    throw new Problem(UNREACHABLE, 'The admin port did not answer. Check that the process is running.');
  }
  if (response.ok) return answer;
  throw new Problem(answer?.code ?? UNREACHABLE, answer?.detail ?? `The admin port answered ${response.status}.`);
}
