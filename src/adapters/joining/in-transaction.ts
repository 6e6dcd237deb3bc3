import type { QueryConfig, QueryResult } from 'pg';
import { ambient } from '../../flow/ambient.js';
import { SetupError } from '../../request/errors.js';
import { senderHere } from '../postgres/nested-transactions.js';
import type { Nested } from '../postgres/statement-queue.js';
import { savepointActionOf, statementHeads } from '../postgres/statements.js';
import type { UserSession } from '../postgres/user-session.js';
import type { JoinTarget } from './join-target.js';
import { changesRole, localSettingsOf, readSettings, writeSettings } from './local-settings.js';
import type { SameSessionCheck } from './same-session.js';
import type { ClientBackend } from './stand-in-client.js';

const STRICTER_ISOLATION = /\bisolation\s+level\s+(serializable|repeatable\s+read)/i;

/** Gives the token of the callback whose transaction is about to begin, if the ORM lets that be known. */
export type CallbackFinder = (callbacks: readonly object[]) => object | undefined;

/** Runs a joined client's statements in one of Onceward's transactions, so that they act as they would on a pool. */
export class InTransaction implements ClientBackend {
  readonly transactionStatus = 'T';
  private readonly user: UserSession;
  private own: Nested | undefined;
  /** The earlier values of what this client has set locally. A savepoint's release would not bring them back. */
  private readonly earlierSettings = new Map<string, string | null>();

  constructor(
    private readonly target: JoinTarget,
    private readonly sameSession: SameSessionCheck,
    private readonly findCallback: CallbackFinder | undefined,
  ) {
    this.user = target.user;
  }

  readonly onCallbackThrow = (error: unknown): void => this.user.fail(error);

  track<Value>(work: () => Promise<Value>): Promise<Value> {
    // An ORM rolls back after an error. If that failed too, some would report it in place of the cause.
    return !this.user.isOpen && this.own ? work() : this.user.track(work);
  }

  async query(config: QueryConfig): Promise<QueryResult> {
    const { user } = this;
    const { text } = config;
    const heads = statementHeads(text);
    const control = heads.length === 1 ? controlOf(heads[0] as string[]) : undefined;
    if (control === 'rollback') return this.end().then(() => answer('ROLLBACK'));
    if (!user.isOpen) return user.query(config);
    const { joins = this.target } = ambient();
    if (joins !== this.target && !this.own) {
      throw new SetupError(
        'This connection was taken in another handler, so its writes would commit with that one. Take one in each handler.',
      );
    }
    const joining = await this.sameSession.check(this.target, { query: (facts) => this.alone(facts, true) });
    if (joining === 'borrowed role' && changesRole(config, heads)) {
      throw new SetupError(
        "A joined client may not change its role here, since it could gain Onceward's rights. Give both the same login.",
      );
    }
    if (heads.some(([verb]) => verb === 'begin' || verb === 'start' || verb === 'set')) refuseIsolation(text);
    if (control === 'begin') return this.begin(/\bread\s+only\b/i.test(text));
    if (control === 'commit') return this.commit();
    const settings = localSettingsOf(config, heads);
    if (this.own) return this.inOwn(config, settings);
    if (heads.some(savepointActionOf)) throw new Error('A savepoint can only be used inside a transaction.');
    // Such a setting must end with its statement.
    if (settings.length > 0 || heads.some(([verb]) => verb === 'set')) return this.inBriefTransaction(config, settings);
    return this.alone(config, heads.length === 1 && /^(select|with|show)$/.test(heads[0]?.[0] ?? ''));
  }

  async end(): Promise<void> {
    const { own, user } = this;
    this.own = undefined;
    this.earlierSettings.clear();
    if (own && user.isOpen) await user.track(() => user.nested.end(own, 'rollback'));
  }

  private alone(config: QueryConfig, mayOnlyRead: boolean): Promise<QueryResult> {
    return this.user.nested.queryAlone(senderHere(undefined, true), config, mayOnlyRead);
  }

  private async begin(
    readOnly: boolean,
    callback = this.findCallback?.(ambient().callbacks ?? []),
  ): Promise<QueryResult> {
    this.own ??= await this.user.nested.begin(senderHere(undefined, true), callback);
    if (readOnly) await this.send({ text: 'set transaction read only' });
    return answer('BEGIN');
  }

  private async commit(): Promise<QueryResult> {
    const { own, earlierSettings } = this;
    if (!own) return answer('COMMIT');
    // If this fails the transaction is aborted, and its rollback brings the values back.
    if (earlierSettings.size > 0) await this.send(writeSettings(earlierSettings)).catch(() => undefined);
    earlierSettings.clear();
    this.own = undefined;
    const { aborted } = await this.user.nested.end(own, 'commit');
    return answer(aborted ? 'ROLLBACK' : 'COMMIT');
  }

  private async inOwn(config: QueryConfig, settings: string[]): Promise<QueryResult> {
    const unread = settings.filter((name) => !this.earlierSettings.has(name));
    const { rows = [] } = unread.length > 0 ? await this.send(readSettings(unread)) : {};
    for (const { name, value } of rows) this.earlierSettings.set(name, value);
    return this.send(config);
  }

  private async inBriefTransaction(config: QueryConfig, settings: string[]): Promise<QueryResult> {
    // No code runs inside this one, which a token that nobody holds says.
    await this.begin(false, {});
    try {
      return await this.inOwn(config, settings);
    } finally {
      await this.commit();
    }
  }

  private send(config: QueryConfig): Promise<QueryResult> {
    return this.user.nested.query(senderHere(this.own, true), config);
  }
}

/** Forms that this leaves out, such as COMMIT AND CHAIN, are refused as they are from any handler. */
function controlOf(head: string[]): 'begin' | 'commit' | 'rollback' | undefined {
  const [verb, ...rest] = head;
  if (verb === 'begin' || verb === 'start') return 'begin';
  if (rest.some((word) => word !== 'work' && word !== 'transaction')) return undefined;
  if (verb === 'commit' || verb === 'end') return 'commit';
  return verb === 'rollback' || verb === 'abort' ? 'rollback' : undefined;
}

function refuseIsolation(text: string): void {
  const level = STRICTER_ISOLATION.exec(text)?.[1]?.toLowerCase();
  if (!level) return;
  throw new SetupError(
    `Inside a handler, a joined client's transaction is a savepoint, which cannot have the isolation level ${level}. ` +
      'Use read committed, and lock the rows that you read or give the command an entity.',
  );
}

function answer(command: string): QueryResult {
  return { command, rowCount: null, oid: 0, rows: [], fields: [] };
}
