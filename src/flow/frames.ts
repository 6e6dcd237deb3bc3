import { AsyncLocalStorage } from 'node:async_hooks';
import { ambient, withAmbient } from './ambient.js';

/** A run of the user's code, or a connection that it holds, as seen by the calls that are made from inside it. */
export interface Frame {
  /** The frame of the code that waits for this one. */
  readonly outer: Frame | undefined;
  readonly request?: { command: string; line: string };
  /** The limit under which it holds a connection. */
  readonly limit?: object;
  ended: boolean;
  /** Why work that this frame waits for cannot start. */
  refusal?: Error;
}

const inEmptyContext = AsyncLocalStorage.snapshot();

/** The innermost frame that the caller is in. Code that has outlived its handler is in none. */
export function currentFrame(): Frame | undefined {
  return openFrames(ambient().frame as Frame | undefined)[0];
}

/** The frame and those around it, from the inside out. */
export function openFrames(innermost: Frame | undefined): Frame[] {
  const open: Frame[] = [];
  for (let frame = innermost; frame && !frame.ended; frame = frame.outer) open.push(frame);
  return open;
}

export async function inFrame<Value>(about: Omit<Frame, 'ended'>, work: () => Promise<Value>): Promise<Value> {
  const frame = { ...about, ended: false };
  try {
    return await withAmbient({ frame }, work);
  } finally {
    frame.ended = true;
  }
}

/**
 * Runs `work` outside every AsyncLocalStorage of the caller. Work for many requests is set off by whichever came
 * first, and would otherwise see that caller's tenant, user or trace.
 */
export function detached<Value>(work: () => Value): Value {
  return inEmptyContext(work);
}
