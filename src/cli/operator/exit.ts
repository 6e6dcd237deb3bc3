import { OncewardError } from '../../request/errors.js';
import type { Status } from '../../request/record.js';

export const EXIT = { ok: 0, failed: 1, refused: 2, notFound: 3, rejected: 4, underway: 5, parked: 6 } as const;

export const EXIT_FOR_STATUS: Record<Status, number> = {
  succeeded: EXIT.ok,
  rejected: EXIT.rejected,
  cancelled: EXIT.rejected,
  queued: EXIT.underway,
  running: EXIT.underway,
  parked: EXIT.parked,
};

/** Whether Onceward said no, as opposed to not answering. */
export function isRefusal(error: unknown): error is OncewardError {
  return error instanceof OncewardError && error.code !== 'UNAVAILABLE';
}

export function exitFor(error: unknown): number {
  if (!isRefusal(error)) return EXIT.failed;
  return error.code === 'REQUEST_NOT_FOUND' ? EXIT.notFound : EXIT.refused;
}
