import type { QueryConfig, QueryResult } from 'pg';
import { ambient } from '../../flow/ambient.js';
import { sqlState } from './faults.js';
import type { Nested, Sender } from './statement-queue.js';
import { StatementQueue } from './statement-queue.js';
import { savepointActionOf, statementHeads } from './statements.js';

const TRANSACTION_ABORTED = '25P02';
const READ_ONLY = '25006';

/** The transaction that the nested ones are inside. */
export interface OuterPort {
  /** Sends SQL as the user's, which is inspected. It throws if the transaction has ended. */
  send(config: QueryConfig): Promise<QueryResult>;
  /** Sends SQL that the user's savepoints and settings need not know of. */
  sendOwn(text: string): Promise<unknown>;
  /** Fails the attempt, even if the user's code goes on to succeed. */
  fail(fault: Error): void;
  onStall(): void;
}

/** What a rollback of a nested transaction would take with it, although it is not that transaction's own. */
interface Open extends Nested {
  holdsOthersWrites: boolean;
  /** One for each event that was emitted beside it. If its callback is not known, that may be any event. */
  readonly restoreOthersEvents: (() => boolean)[];
}

export function senderHere(own: Nested | undefined, joined: boolean): Sender {
  const { callbacks = [] } = ambient();
  return { own, joined, callbacks: own?.callback ? [...callbacks, own.callback] : callbacks };
}

/** The savepoints of one handler: its nested transactions, and one around each lone statement of a joined client. */
export class NestedTransactions {
  private readonly queue: StatementQueue;
  private count = 0;
  /** The savepoint of the last lone statement. Its release shares a message with the next, or is left to the commit. */
  private unreleased: string | undefined;

  constructor(private readonly outer: OuterPort) {
    this.queue = new StatementQueue(outer.onStall);
  }

  get anyOpen(): boolean {
    return this.open.length > 0;
  }

  private get open(): Open[] {
    return this.queue.open as Open[];
  }

  /** Runs a statement whose failure fails the transaction that it is in, as usual in Postgres. */
  query(sender: Sender, config: QueryConfig): Promise<QueryResult> {
    return this.inTurn(sender, () => {
      const result = this.outer.send(config);
      const own = sender.own ?? this.open.at(-1);
      if (own && isRollback(config.text)) this.afterRollback(own as Open);
      return result;
    });
  }

  /** Calls `send` when the sender may write. */
  inTurn<Value>(sender: Sender, send: () => Promise<Value>): Promise<Value> {
    return this.queue.take(sender, { exclusive: false }, async () => {
      this.releaseLast();
      this.noteWrite(sender);
      return send();
    });
  }

  /** Runs a statement as it would run outside any transaction: if it fails, the next still works. */
  async queryAlone(sender: Sender, config: QueryConfig, mayOnlyRead: boolean): Promise<QueryResult> {
    if (mayOnlyRead) {
      const result = await this.queue.take(sender, { exclusive: true, readsOnly: true }, async () => {
        if (this.open.every((nested) => belongs(sender, nested))) return this.inSavepoint(config, false);
        // A SELECT may write through a function. Postgres says so, and it then waits for its turn as a write.
        return this.inSavepoint(config, true).catch((error: unknown) => {
          if (sqlState(error) !== READ_ONLY) throw error;
        });
      });
      if (result) return result;
    }
    return this.queue.take(sender, { exclusive: true }, async () => {
      this.noteWrite(sender);
      return this.inSavepoint(config, false);
    });
  }

  begin(sender: Sender, callback: object | undefined): Promise<Nested> {
    return this.queue.take(sender, { exclusive: true }, async () => {
      this.releaseLast();
      const nested: Open = {
        name: `onceward_${++this.count}`,
        joined: sender.joined,
        callback,
        admitsAll: false,
        holdsOthersWrites: false,
        restoreOthersEvents: [],
      };
      const begun = this.outer.send({ text: `savepoint ${nested.name}` });
      this.open.push(nested);
      await begun.catch((error: unknown) => {
        this.remove(nested);
        throw error;
      });
      return nested;
    });
  }

  /** Ends a nested transaction. One in which a statement has failed is rolled back, and that error is given. */
  end(nested: Nested, how: 'commit' | 'rollback'): Promise<{ aborted?: unknown }> {
    const sender = { own: nested, joined: nested.joined, callbacks: [] };
    return this.queue.take(sender, { exclusive: true }, async () => {
      try {
        this.releaseLast();
        if (how === 'rollback') return await this.rollBack(nested as Open).then(() => ({}));
        // A release would also end those that began inside it and are still open.
        if (this.isBuried(nested)) return {};
        await this.outer.send({ text: `release ${nested.name}` });
        return {};
      } catch (error) {
        if (sqlState(error) !== TRANSACTION_ABORTED) throw error;
        await this.rollBack(nested as Open);
        return { aborted: error };
      } finally {
        this.remove(nested);
      }
    });
  }

  /** Notes that an event has been emitted. `restore` puts it back after a rollback that it does not belong to. */
  noteEvent(restore: () => boolean): void {
    const sender = senderHere(undefined, false);
    for (const nested of this.open) {
      if (!belongs(sender, nested)) nested.restoreOthersEvents.push(restore);
    }
  }

  close(): void {
    this.queue.close();
  }

  private async inSavepoint(config: QueryConfig, readOnly: boolean): Promise<QueryResult> {
    const name = `onceward_${++this.count}`;
    const opening = [this.unreleased && `release ${this.unreleased}`, `savepoint ${name}`];
    this.unreleased = undefined;
    const opened = this.outer.sendOwn([...opening, readOnly && 'set transaction read only'].filter(Boolean).join('; '));
    try {
      const [, result] = await Promise.all([opened, (async () => this.outer.send(config))()]);
      this.unreleased = name;
      return result;
    } catch (error) {
      await opened.then(() => this.outer.sendOwn(`rollback to ${name}; release ${name}`)).catch(() => undefined);
      throw error;
    }
  }

  private releaseLast(): void {
    const name = this.unreleased;
    this.unreleased = undefined;
    if (name) this.outer.sendOwn(`release ${name}`).catch(() => undefined);
  }

  private async rollBack(nested: Open): Promise<void> {
    if (this.isBuried(nested)) return this.outer.fail(othersUndone('writes'));
    const undone = this.outer.send({ text: `rollback to ${nested.name}; release ${nested.name}` });
    this.afterRollback(nested);
    await undone;
  }

  private afterRollback(nested: Open): void {
    if (nested.holdsOthersWrites) this.outer.fail(othersUndone('writes'));
    const restored = nested.restoreOthersEvents.filter((restore) => restore());
    // Such an event may be the transaction's own, so it can be neither kept nor dropped.
    if (restored.length > 0 && !nested.callback) this.outer.fail(othersUndone('events'));
  }

  private noteWrite(sender: Sender): void {
    for (const nested of this.open) nested.holdsOthersWrites ||= !belongs(sender, nested);
  }

  private isBuried(nested: Nested): boolean {
    return this.anyOpen && this.open.at(-1) !== nested;
  }

  private remove(nested: Nested): void {
    const index = this.open.indexOf(nested as Open);
    if (index >= 0) this.open.splice(index, 1);
  }
}

/** On a pool, an ORM's outer client is no part of that ORM's transaction, even inside its callback. */
function belongs({ own, joined, callbacks }: Sender, nested: Nested): boolean {
  const isInside = nested.callback !== undefined && callbacks.includes(nested.callback);
  return own === nested || (isInside && !(joined && nested.joined));
}

function isRollback(text: string): boolean {
  return statementHeads(text).some((head) => savepointActionOf(head)?.kind === 'rollback');
}

function othersUndone(what: 'writes' | 'events'): Error {
  const remedy =
    what === 'writes'
      ? "Inside a transaction, use that transaction's own client, and do other work before or after it."
      : 'Emit events before or after such a transaction.';
  return new Error(
    `A nested transaction was rolled back, which may have undone ${what} that were made beside it, so nothing commits. ${remedy}`,
  );
}
