import type { QueryResult } from 'pg';
import { isUtf8 } from '../adapters/postgres/encoding.js';
import { isContention } from '../adapters/postgres/faults.js';
import type { Postgres, TransactionOptions } from '../adapters/postgres/postgres.js';
import type { Session } from '../adapters/postgres/session.js';
import { BATCH_BYTES } from '../adapters/postgres/sql.js';
import type { App } from '../define/app.js';
import { insertEvents } from '../events/events-sql.js';
import { Batcher } from '../flow/batcher.js';
import { groupBy } from '../flow/lists.js';
import { sendOrSplit } from '../flow/split.js';
import type { NewRequest, PendingRequest } from '../request/stored.js';
import type { Change, Contribution } from './change.js';
import { contributionOf, eventsOf } from './change.js';
import type { Finished } from './changes-sql.js';
import { writeChanges } from './changes-sql.js';
import { encodableChanges, encodableEvents } from './encodable.js';
import type { LineToOpen, OpenLines } from './lines-sql.js';
import { holdingOf, lockRequests, makeHeadsDue, openingOf, openLines } from './lines-sql.js';
import { takeKeys, writeUnrecorded } from './one-commit-sql.js';
import type { CommitReporter } from './reporter.js';

const LINE_WAIT_MS = 2000;
const BATCH_WAIT_MS = 100;

/** Someone else has the request, or may have. Nothing that this attempt does from now on counts. */
export class LeaseLost extends Error {
  override readonly name = 'LeaseLost';
  override readonly message = 'This worker no longer holds the request.';
}

/** An open transaction that holds the locks of some lines. */
export interface LineTransaction extends OpenLines {
  session: Session;
  /** Whether the database can store every character. */
  utf8: boolean;
  /** Set for a handler that other handlers will follow in this transaction. */
  isShared?: boolean;
}

interface Written {
  contributions: Contribution[];
  finished: Promise<Finished | undefined>;
  hasEvents: boolean;
  metSuperseded?: boolean;
}

/** What became of requests that were run in the transaction that recorded them. */
export interface RunAtOnce {
  /** One for each request that was sent. It is `undefined` where the id was taken. */
  numbered: (PendingRequest | undefined)[];
  /** The new ones that were stored as pending with no run. */
  left: PendingRequest[];
  createdAt: number;
}

/** What commands with `supersedes` add to a transaction. It sends nothing for the requests of other commands. */
export interface SupersedeChecks {
  /** Marks the locked requests that must not start, since they have been superseded. It gives whether there are any. */
  mark(session: Session, read: PendingRequest[]): Promise<boolean>;
  /** Lets a request that was recorded by a worker that lacked its command supersede others, once its entity is known. */
  noteLate(session: Session, changes: Change[]): void;
}

/** Stores outcomes. It writes each under its line's lock and its request's fence, and then makes the next request due. */
export class Settler {
  private readonly singles = new Batcher<Change, boolean>({ limit: 256, weigh: weightOf }, (batch) =>
    sendOrSplit(batch, isContention, (changes) => this.store(changes, BATCH_WAIT_MS)),
  );

  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly reporter: CommitReporter,
    private readonly supersedes: SupersedeChecks | undefined,
  ) {}

  /** Opens the lines, lets `work` decide, and commits what it returns together with whatever SQL it has run. */
  async transaction(
    options: TransactionOptions,
    lines: LineToOpen[],
    work: (transaction: LineTransaction) => Promise<Contribution[]>,
  ): Promise<Contribution[]> {
    return this.commit({ ...options, firstStatement: openingOf(lines) }, async (session) => {
      const [opened, utf8] = await Promise.all([openLines(session, lines), isUtf8(this.postgres, session)]);
      const transaction = { ...opened, session, utf8 };
      const metSuperseded =
        this.supersedes !== undefined && (await this.supersedes.mark(session, [...opened.requests.values()].flat()));
      const contributions = await work(transaction);
      const written = await this.write(transaction, contributions, writeChanges);
      this.wakeFollowers(transaction, contributions);
      return { ...written, metSuperseded };
    });
  }

  /**
   * As `transaction`, for one line whose first requests were read earlier. `work` does not wait for the line's lock. If
   * the head has changed since, every statement of `work` fails, and this gives `undefined`.
   */
  async onHead(
    options: TransactionOptions,
    read: PendingRequest[],
    work: (transaction: LineTransaction) => Promise<Contribution[]>,
  ): Promise<Contribution[] | undefined> {
    const [head] = read as [PendingRequest];
    let holding: Promise<boolean> | undefined;
    try {
      return await this.commit(
        { ...options, firstStatement: holdingOf(head, this.postgres.leaseMs) },
        async (session) => {
          const requests = new Map([[head.line, read]]);
          const transaction: LineTransaction = { requests, backendPid: undefined, session, utf8: true };
          const noteHeld = ({ rows }: QueryResult): boolean => {
            transaction.backendPid = rows[0].backendPid;
            session.writable = true;
            return true;
          };
          holding = session.begun.then(noteHeld, () => false);
          transaction.utf8 = await isUtf8(this.postgres, session);
          return this.write(transaction, await work(transaction), writeChanges);
        },
      );
    } catch (thrown) {
      // Whatever kept the line from being held, the request has not had its run.
      if (await holding) throw thrown;
      return undefined;
    }
  }

  /**
   * Records requests and runs them in one commit. `work` is given those that are new and first in their lines. What it
   * leaves, or does not make final, is stored as pending. It gives each request's number, or `undefined` if its id was taken.
   */
  async recordAndRun(
    options: TransactionOptions,
    sent: NewRequest[],
    work: (transaction: LineTransaction, runnable: PendingRequest[]) => Promise<Contribution[]>,
  ): Promise<RunAtOnce> {
    const { app } = this;
    const result: RunAtOnce = { numbered: [], left: [], createdAt: 0 };
    await this.commit(options, async (session) => {
      const [taken, utf8] = await Promise.all([takeKeys(session, app.name, sent), isUtf8(this.postgres, session)]);
      const transaction = { requests: new Map(), backendPid: taken.backendPid, session, utf8 };
      const contributions = taken.runnable.length > 0 ? await work(transaction, taken.runnable) : [];
      return this.write(transaction, contributions, (_, changes) => {
        const { left, finished } = writeUnrecorded(session, app.name, taken.numbered, changes, this.postgres.leaseMs);
        Object.assign(result, { numbered: taken.numbered, left, createdAt: taken.nowMs });
        return finished;
      });
    });
    return result;
  }

  /** A transaction for a request that this process has claimed. It throws `LeaseLost` if the claim has ended. */
  async underClaim(
    request: PendingRequest,
    timeoutMs: number,
    work: (transaction: LineTransaction) => Promise<Contribution>,
  ): Promise<void> {
    await this.transaction(
      { timeoutMs, guardCommit: true },
      [{ line: request.line, limit: 0, wait: true }],
      async (transaction) => {
        if (transaction.requests.get(request.line)?.[0]?.fence !== request.fence) throw new LeaseLost();
        return [await work(transaction)];
      },
    );
  }

  /** Stores changes that were decided outside a transaction. It gives `false` for any whose fence has changed since. */
  async store(changes: Change[], lockTimeoutMs = LINE_WAIT_MS): Promise<boolean[]> {
    const requests = changes.map(({ request }) => request);
    // Each line is read past all that may leave it, so that the request behind them is seen and woken.
    const byLine = groupBy(requests, ({ line }) => line);
    const lines = [...byLine].map(([line, { length }]) => ({ line, limit: length, wait: true }));
    const stored = await this.transaction({ lockTimeoutMs }, lines, async ({ session }) => {
      const seqs = requests.map(({ seq }) => seq);
      const fences = new Map((await lockRequests(session, seqs)).map(({ seq, fence }) => [seq, fence]));
      return changes
        .filter(({ request }) => fences.get(request.seq) === request.fence)
        .map((change) => contributionOf(change));
    });
    const storedChanges = new Set(stored.map(({ change }) => change));
    return changes.map((change) => storedChanges.has(change));
  }

  /** Stores one change as `store` does, in a batch with those of other callers. */
  storeOne(change: Change): Promise<boolean> {
    return this.singles.add(change);
  }

  private async commit(
    options: TransactionOptions,
    work: (session: Session) => Promise<Written>,
  ): Promise<Contribution[]> {
    const { contributions, finished, ...flags } = await this.postgres.transaction(options, work);
    this.reporter.report(contributions, { ...(await finished), ...flags });
    return contributions;
  }

  /** Sends the statements that store the contributions. They travel with the commit. */
  private async write(
    { session, utf8 }: LineTransaction,
    contributions: Contribution[],
    store: typeof writeChanges,
  ): Promise<Written> {
    const changes = contributions.flatMap(({ change }) => change ?? []);
    const finished = session.track(store(session, utf8 ? changes : await encodableChanges(session, changes)));
    const events = eventsOf(this.app, contributions);
    if (events.length > 0) session.send(insertEvents(this.app.name, utf8 ? events : encodableEvents(events)));
    this.supersedes?.noteLate(session, changes);
    return { contributions, finished, hasEvents: events.length > 0 };
  }

  /** The sweeper puts off a request that waits behind another for a long time. A change ahead of it undoes that. */
  private wakeFollowers({ session, requests }: LineTransaction, contributions: Contribution[]): void {
    const { leaseMs } = this.postgres;
    const isPutOff = ({ dueInMs, readyInMs }: PendingRequest): boolean =>
      dueInMs !== null && dueInMs > Math.max(readyInMs, 0) + leaseMs;
    const changed = new Set(contributions.flatMap(({ change }) => change?.request.line ?? []));
    const lines = [...changed].filter((line) => requests.get(line)?.some(isPutOff));
    // This process means to go on with these lines itself. The due time matters only if it dies first.
    if (lines.length > 0) session.send(makeHeadsDue(lines, leaseMs));
  }
}

/** A batch holds 256 small changes, or about `BATCH_BYTES` of outcomes. */
function weightOf(change: Change): number {
  return change.kind === 'finish' ? Math.ceil((256 * change.outcome.length) / BATCH_BYTES) : 1;
}
