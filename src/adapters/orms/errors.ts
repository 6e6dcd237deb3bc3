import { SetupError } from '../../request/errors.js';

/** The error as pg gives it, with the SQLSTATE in `code`. An ORM's own error hides that, and may list the parameters. */
export function driverError(source: unknown): Error {
  const { message, code } = Object(source) as { message?: unknown; code?: unknown };
  return Object.assign(new Error(String(message ?? source)), code === undefined ? {} : { code });
}

export function finishedError(): SetupError {
  return new SetupError(
    '`tx` has already committed, rolled back or timed out. Await this call before the transaction ends.',
  );
}
