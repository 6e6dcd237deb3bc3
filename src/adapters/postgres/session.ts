import type { QueryConfig, QueryResult } from 'pg';
import { ALLOW_COMMIT, FORBID_COMMIT, GUARD_CURSOR, NO_SUCH_CURSOR } from './commit-guard.js';
import type { DriverConnection, Queryable } from './driver.js';
import {
  Contention,
  IDLE_TOO_LONG,
  INSUFFICIENT_PRIVILEGE,
  isDeadlockState,
  isNodeFailure,
  isOutageState,
  LOCK_NOT_AVAILABLE,
  markStall,
  mayBeCausedByUser,
  Outage,
  RoleChanged,
  sqlState,
  TransactionEnded,
} from './faults.js';
import { statement } from './sql.js';

const TRANSACTION_ABORTED = '25P02';

/**
 * A connection in use. It watches every answer, so it knows what went wrong
 * even if a handler swallowed the error or threw another in its place.
 */
export class Session implements Queryable {
  /** Set once this transaction has locked rows, which shows that the server is there and takes writes. */
  writable = false;
  /** The answer to the message that began its transaction. */
  begun!: Promise<QueryResult>;
  /** The SET LOCAL statements with which its transaction began. */
  localSettings: string[] = [];
  /** Whether Postgres would refuse a commit now, since the guard's cursor is open. */
  guardsCommit = false;
  /** Statements that go just ahead of the commit. */
  readonly beforeCommit: string[] = [];
  /** Set if Onceward's statements follow the user's without taking their own role back first. */
  keepsUsersRole = false;
  private beginAnswered = false;
  private retired = false;
  private failure: unknown;
  private inFlight = 0;
  private abandoned = false;
  private readonly unawaited: Promise<unknown>[] = [];

  constructor(
    readonly connection: DriverConnection,
    /** Whether Onceward has set the lock timeout. One that a handler sets is that handler's own failure. */
    private readonly ownsLockTimeout = false,
  ) {}

  get busy(): boolean {
    return this.inFlight > 0;
  }

  /** Until BEGIN has been answered, what the connection says is about the time before it. */
  get transactionHasEnded(): boolean {
    return this.beginAnswered && this.connection.outsideTransaction === true;
  }

  async query(config: QueryConfig): Promise<QueryResult> {
    this.inFlight++;
    try {
      const result = await this.connection.query(config);
      // Success after a failure means that a savepoint has undone it.
      // A deadlock still explains the error that the user's code is about to throw.
      const stillExplains = this.failure && isDeadlockState(sqlState(this.failure)) && /^rollback to/.test(config.text);
      if (!stillExplains && !config.text.endsWith('commit')) this.failure = undefined;
      return result;
    } catch (error) {
      if (sqlState(error) !== TRANSACTION_ABORTED) this.failure ??= error;
      throw error;
    } finally {
      this.inFlight--;
    }
  }

  begin(localSettings: string[], guardCommit: boolean, firstStatement: string | undefined): void {
    this.localSettings = localSettings;
    this.guardsCommit = guardCommit;
    const rest = [guardCommit && FORBID_COMMIT, firstStatement].filter(Boolean);
    const answers = this.query(
      statement(['begin isolation level read committed', ...localSettings, ...rest].join('; ')),
    );
    const noteAnswer = (answer: QueryResult): QueryResult => {
      this.beginAnswered = true;
      return lastOf(answer);
    };
    this.begun = this.track(answers.then(noteAnswer));
  }

  /** Sends a statement without waiting for its answer. If it fails, so does the commit. */
  send(config: QueryConfig): void {
    void this.track(this.query(config));
  }

  /** Makes the commit wait for `answer`, and fail with it. */
  track<Value>(answer: Promise<Value>): Promise<Value> {
    answer.catch(() => undefined);
    this.unawaited.push(answer);
    return answer;
  }

  /** Waits for the statements that were only sent. */
  async confirm(): Promise<void> {
    await Promise.all(this.unawaited.splice(0));
  }

  /** With `inOneMessage`, what goes ahead of the commit costs the server no further answer. */
  async commit(inOneMessage: boolean): Promise<void> {
    const ahead = this.guardsCommit ? [...this.beforeCommit, ALLOW_COMMIT] : this.beforeCommit;
    if (!inOneMessage && ahead.length > 0) this.send({ text: ahead.join('; ') });
    const text = [...(inOneMessage ? ahead : []), 'commit'].join('; ');
    const [, answer] = await Promise.all([this.confirm(), this.query({ text })]);
    const { command } = lastOf(answer);
    // After a failed statement, COMMIT succeeds and answers ROLLBACK.
    if (command !== 'COMMIT') throw this.failure ?? new Error('The transaction was rolled back.');
  }

  /** For a failure that has been dealt with, so that it does not explain a later one. */
  forgetFailure(): void {
    this.failure = undefined;
  }

  /** Keeps the connection from being used again once this session is over. */
  retire(): void {
    this.retired = true;
  }

  release(): void {
    this.connection.release(this.retired);
  }

  /** Ends the connection because its user, not the server, took too long. */
  abandon(): void {
    this.abandoned = true;
    this.connection.destroy();
  }

  /** The error that best explains why work on this session ended with `thrown`. */
  explain(thrown: unknown): unknown {
    if (this.abandoned) return thrown;
    const { lost } = this.connection;
    const state = sqlState(this.failure);
    if (state === NO_SUCH_CURSOR && String(Object(this.failure).message).includes(GUARD_CURSOR))
      return new TransactionEnded();
    if (this.keepsUsersRole && state === INSUFFICIENT_PRIVILEGE) return new RoleChanged(this.failure);
    // The server gave up on a process that was frozen or blocked for a whole lease. That is no outage.
    if (sqlState(lost) === IDLE_TOO_LONG) return markStall(lost);
    if (state === IDLE_TOO_LONG) return markStall(this.failure);
    const isOutage = isOutageState(state) && !(this.writable && mayBeCausedByUser(state));
    if (lost || isOutage || isNodeFailure(this.failure)) return new Outage(this.failure ?? lost);
    if (this.connection.lostStatements) return new Contention(this.failure ?? thrown);
    if (isDeadlockState(state) || (this.ownsLockTimeout && state === LOCK_NOT_AVAILABLE))
      return new Contention(this.failure);
    return sqlState(thrown) === TRANSACTION_ABORTED ? (this.failure ?? thrown) : thrown;
  }
}

/** pg answers a text of several statements with a list. */
function lastOf(answer: QueryResult | QueryResult[]): QueryResult {
  return Array.isArray(answer) ? (answer.at(-1) as QueryResult) : answer;
}
