import { OncewardError } from '../../request/errors.js';

/** Postgres could not serve us. It is no request's fault, so it uses no attempt. A commit may have landed. */
export class Outage extends Error {
  override readonly name = 'Outage';

  constructor(cause: unknown) {
    super('Postgres is unavailable', { cause });
  }
}

/** A transaction lost a deadlock or a wait for a lock. It is no fault of the request, so it uses no attempt. */
export class Contention extends Error {
  override readonly name = 'Contention';

  constructor(cause: unknown) {
    super('Another transaction was in the way', { cause });
  }
}

/** The user's code got round the checks, and ended the transaction. Its later writes may have committed alone. */
export class TransactionEnded extends Error {
  override readonly name = 'TransactionEnded';
  override readonly message =
    "The command's own SQL ended Onceward's transaction, so some of its writes may have committed. Check them before you run it again.";
}

/** Onceward lacked a right after the user's code had run, which may have taken another role inside a function. */
export class RoleChanged extends Contention {}

export const INSUFFICIENT_PRIVILEGE = '42501';
export const LOCK_NOT_AVAILABLE = '55P03';
export const IDLE_TOO_LONG = '25P03';

/** The SQLSTATE of an error of pg, or of one that drizzle has wrapped. It is empty for any other error. */
export function sqlState(error: unknown): string {
  const { code, cause } = (error ?? {}) as { code?: unknown; cause?: { code?: unknown } };
  return String(code ?? cause?.code ?? '');
}

/** Lost connections, exhausted resources, shutdowns, I/O errors, and a server that is read-only. */
export function isOutageState(state: string): boolean {
  // 08P01 is also what a statement with the wrong number of parameters gets.
  return state !== '08P01' && /^(08...|53[0-3]00|57P0.|58...|25006)$/.test(state);
}

/** Outage states that a request's own SQL can cause each time: by a foreign server, memory, a file or a mode. */
export function mayBeCausedByUser(state: string): boolean {
  return /^(08...|53200|58P0.|25006)$/.test(state);
}

const CITUS_CONNECTIONS = /^(adaptive_executor|connection_management|remote_commands|remote_transaction)\.c$/;

/** Whether Citus could not use one of its nodes. Only the source file tells that from a foreign server of the user's. */
export function isNodeFailure(error: unknown): boolean {
  const state = sqlState(error);
  const { file = '' } = Object(error);
  // It gives no code of its own to a connection that breaks in the middle of a statement or a commit.
  return CITUS_CONNECTIONS.test(file) && (isOutageState(state) || state === 'XX000');
}

export function isDeadlockState(state: string): boolean {
  return state === '40001' || state === '40P01';
}

export function isContention(error: unknown): error is Contention {
  return error instanceof Contention;
}

export function isInterruption(error: unknown): error is Outage | Contention {
  return error instanceof Outage || error instanceof Contention;
}

/** Whether the cause is surely outside the request: another transaction's lock, or a server that is short or away. */
export function isWaitForOthers({ cause }: Outage | Contention): boolean {
  const state = sqlState(cause);
  // Any function can raise the code of a deadlock. Only Postgres' own detector reports it from this routine.
  const isDeadlock = Object(cause).routine === 'DeadLockReport';
  return state === LOCK_NOT_AVAILABLE || state.startsWith('53') || isDeadlock || isNodeFailure(cause);
}

export const DATABASE_AWAY = 'The database is not available. Send the request again with the same id.';

// The code alone does not tell these from an error of the user's own connection, which a guard must pass on unchanged.
const stalls = new WeakSet<object>();

/** Marks the error with which Postgres rolled back a transaction of Onceward's, because this process had stalled. */
export function markStall(error: unknown): unknown {
  stalls.add(error as object);
  return error;
}

/** What a caller is told when Postgres failed them. */
export function asRefusal(error: unknown): unknown {
  if (stalls.has(error as object)) return new OncewardError('UNAVAILABLE', DATABASE_AWAY, { cause: error });
  if (!isInterruption(error)) return error;
  return new OncewardError('UNAVAILABLE', DATABASE_AWAY, { cause: error.cause });
}
