import type { QueryConfig, QueryResult } from 'pg';
import { insideCallback } from '../../flow/ambient.js';
import { reportIfUnhandled } from '../../flow/stray-rejections.js';
import { ALLOW_COMMIT, COMMIT_REFUSED, FORBID_COMMIT } from './commit-guard.js';
import type { Queryable } from './driver.js';
import { Contention, isContention, sqlState, TransactionEnded } from './faults.js';
import { NestedTransactions, senderHere } from './nested-transactions.js';
import { reusable } from './prepared.js';
import type { Session } from './session.js';
import type { Nested } from './statement-queue.js';
import type { SavepointAction } from './statements.js';
import {
  controlsTransaction,
  mayChangeSession,
  mayShareTransaction,
  onlyReadsOrWritesRows,
  savepointActionOf,
  statementHeads,
} from './statements.js';

// Deferred triggers must run while the role and the settings are still the user's.
const RUN_DEFERRED = 'set constraints all immediate';
const RESET_SESSION = 'close all; unlisten *; discard temp; reset all; reset session authorization';

export interface UserSessionOptions {
  /** Whether to take the long way back, even if the user's SQL has only read and written rows. */
  alwaysRestore: boolean;
  /** Others follow in the transaction, so SQL whose traces `reset all` would not remove is refused with `Contention`. */
  isShared?: boolean | undefined;
  onSavepoint?(action: SavepointAction): void;
  /** The user's code was thrown this error, and nothing awaited it. */
  onUnhandled(error: unknown): void;
  /** A statement has stopped waiting for a nested transaction that was idle. */
  onStall(): void;
}

/**
 * An open transaction, for as long as the user's code may send SQL to it. That SQL cannot end the transaction, and
 * its settings and its role end with it. After SQL that only reads and writes rows, the reset is a short one, which
 * leaves a temporary table or a session's lock that a trigger or a function has made.
 */
export class UserSession implements Queryable {
  private readonly inFlight = new Set<Promise<unknown>>();
  private nestedInUse: NestedTransactions | undefined;
  private open = true;
  private changedSession = false;
  private onlyRows = true;
  /** A fault that fails the attempt even if the user's code has caught it. */
  private fault: unknown;

  constructor(
    private readonly session: Session,
    private readonly options: UserSessionOptions,
  ) {}

  get isOpen(): boolean {
    return this.open;
  }

  /** Runs a statement, as part of the nested transaction `own` if that is given. */
  query(config: QueryConfig, own?: Nested): Promise<QueryResult> {
    return this.track(() => this.nestedInUse?.query(senderHere(own, false), config) ?? this.send(config));
  }

  /** It is made on first use, so a handler that nests nothing and joins nothing sends its statements straight on. */
  get nested(): NestedTransactions {
    this.nestedInUse ??= new NestedTransactions({
      send: (config) => this.send(config),
      sendOwn: async (text) => {
        this.checkOpen();
        return this.session.query({ text });
      },
      fail: (fault) => this.fail(fault),
      onStall: this.options.onStall,
    });
    return this.nestedInUse;
  }

  /** Runs `work` in a savepoint, which is rolled back if it throws. */
  async transaction<Value>(around: Nested | undefined, work: (nested: Nested) => Promise<Value>): Promise<Value> {
    const token = {};
    const nested = await this.track(() => this.nested.begin(senderHere(around, false), token));
    let value: Value;
    try {
      // A query that is returned unawaited begins only when `then` is called, which must happen inside the callback.
      value = await insideCallback(token, async () => work(nested));
    } catch (thrown) {
      if (this.open) await this.track(() => this.nested.end(nested, 'rollback'));
      throw thrown;
    }
    const { aborted } = await this.track(() => this.nested.end(nested, 'commit'));
    if (aborted) throw aborted;
    return value;
  }

  /** See `NestedTransactions.noteEvent`. */
  noteEvent(restore: () => boolean): void {
    this.nestedInUse?.noteEvent(restore);
  }

  /** Runs Onceward's own statements with the connection's own role, whichever role the user's code has taken. */
  readonly asOwnRole: Queryable = {
    query: (config) =>
      this.nestedInUse?.inTurn(senderHere(undefined, false), () => this.sendAsOwnRole(config)) ??
      this.sendAsOwnRole(config),
  };

  /** Counts `work` as part of the user's code, which `finish` waits for whether or not that code did. */
  track<Value>(work: () => Promise<Value>): Promise<Value> {
    const result = (async (): Promise<Value> => {
      try {
        this.checkOpen();
        return await work();
      } catch (error) {
        if (sqlState(error) === COMMIT_REFUSED) this.fail(new TransactionEnded());
        if (this.session.connection.lostStatements) this.fail(new Contention(error));
        reportIfUnhandled(error, () => this.options.onUnhandled(error));
        throw error;
      }
    })();
    const forget = (): boolean => this.inFlight.delete(ended);
    const ended: Promise<unknown> = result.then(forget, forget);
    this.inFlight.add(ended);
    return result;
  }

  fail(fault: unknown): void {
    this.fault ??= fault;
  }

  /** Waits for what the user's code has started without `await`, and for whatever that goes on to start. */
  async idle(): Promise<void> {
    do {
      await Promise.all(this.inFlight);
      // This lets every chain of promises run until it sends a query or waits for something else.
      await new Promise(process.nextTick);
    } while (this.inFlight.size > 0);
  }

  /** Takes the transaction back, so that it can commit. The statements travel with those that follow them. */
  finish(): void {
    this.checkOpen();
    if (this.fault) throw this.fault;
    if (this.nestedInUse?.anyOpen)
      throw new Error('The handler returned while a transaction that it began was still open. Await each transaction.');
    this.open = false;
    if (this.options.isShared) return;
    const { session } = this;
    const { setup } = session.connection;
    const ownRole = `set role to ${setup?.role ?? 'default'}`;
    // A reset would also undo what the pool's owner has set up, so such a connection is replaced afterwards.
    const resets = !setup || this.changedSession;
    if (setup && resets) session.retire();
    if (this.onlyRows && !this.options.alwaysRestore) {
      // A trigger or a function may still have set something. These statements share the message of the commit.
      session.beforeCommit.push(RUN_DEFERRED, ...(resets ? ['reset all'] : []), ownRole);
      session.keepsUsersRole = true;
      return;
    }
    // Onceward's own statements follow, and need their role and their limits back.
    const restore = resets ? [RESET_SESSION, ...session.localSettings, 'select pg_advisory_unlock_all()'] : [];
    const allowCommit = session.guardsCommit ? [ALLOW_COMMIT] : [];
    session.guardsCommit = false;
    session.send({ text: [RUN_DEFERRED, ...allowCommit, ...restore, ownRole].join('; ') });
  }

  /** Takes the transaction back for a rollback, and gives the error that the attempt has failed with. */
  abort(thrown: unknown): unknown {
    this.open = false;
    this.nestedInUse?.close();
    // A rollback undoes settings, but not a session's advisory locks.
    if (this.changedSession) this.session.retire();
    if (this.hasEnded) return new TransactionEnded();
    // Whatever the user's code made of an interruption, it has not had a fair run.
    return isContention(this.fault) ? this.fault : thrown;
  }

  private send(config: QueryConfig): Promise<QueryResult> {
    this.checkOpen();
    const heads = this.inspect(config.text);
    const result = this.session.query(reusable(config));
    const closedAll = heads.some(([verb, what]) => verb === 'close' && what === 'all');
    if (closedAll && this.session.guardsCommit) this.session.query({ text: FORBID_COMMIT }).catch(() => undefined);
    return result;
  }

  private async sendAsOwnRole(config: QueryConfig): Promise<QueryResult> {
    this.checkOpen();
    const { session } = this;
    const keepRole = `select set_config('onceward.role', current_setting('role'), true)`;
    const [, result] = await Promise.all([
      session.query({ text: `${keepRole}; set local role to ${session.connection.setup?.role ?? 'default'}` }),
      session.query(config),
      session.query({ text: `select set_config('role', current_setting('onceward.role'), true)` }),
    ]);
    return result;
  }

  private get hasEnded(): boolean {
    return this.fault instanceof TransactionEnded || this.session.transactionHasEnded;
  }

  private checkOpen(): void {
    if (!this.open)
      throw new Error(
        'This transaction has ended, and takes no more queries. Await each query before the handler returns.',
      );
    if (this.hasEnded) throw new TransactionEnded();
  }

  /** Refuses a text that controls the transaction. Postgres can be made to refuse a commit, but not a rollback. */
  private inspect(text: string): string[][] {
    const heads = statementHeads(text);
    const control = heads.find(controlsTransaction);
    if (control) {
      const error = new Error(
        `Onceward begins and ends this transaction, so ${control[0]?.toUpperCase()} is refused. Use tx.transaction() for a savepoint.`,
      );
      // The other statements of the text are not sent either, so the attempt must not succeed without them.
      if (heads.length > 1) this.fail(error);
      throw error;
    }
    if (this.options.isShared && !mayShareTransaction(text, heads)) {
      const refusal = new Contention(new Error('The statement needs a transaction of its own.'));
      this.fail(refusal);
      throw refusal;
    }
    if (text.includes('\\') && statementHeads(text, 'escaping').some(controlsTransaction)) {
      // This makes Postgres read the backslashes as they were read above.
      this.session.query({ text: 'set local standard_conforming_strings = on' }).catch(() => undefined);
    }
    this.changedSession ||= mayChangeSession(text, heads);
    this.onlyRows &&= onlyReadsOrWritesRows(text, heads);
    for (const head of heads) {
      // A prepared statement outlasts both a rollback and a reset.
      if (head[0] === 'prepare') this.session.retire();
      const action = savepointActionOf(head);
      if (action) this.options.onSavepoint?.(action);
    }
    return heads;
  }
}
