/** A transaction of the user's inside one of Onceward's, which is a savepoint. */
export interface Nested {
  readonly name: string;
  /** Whether a joined client began it, and not `tx.transaction`. */
  readonly joined: boolean;
  /** The token of its callback, if it is known which code runs inside that. */
  readonly callback: object | undefined;
  /** Set once it has stayed idle while another waited. It is probably waiting for that other. */
  admitsAll: boolean;
}

/** Where a statement comes from. */
export interface Sender {
  /** The nested transaction through whose own client it is sent. */
  readonly own: Nested | undefined;
  readonly joined: boolean;
  readonly callbacks: readonly object[];
}

export interface SendOptions {
  /** Whether nothing else may be sent until it is over, since a failure would be rolled back. */
  exclusive: boolean;
  readsOnly?: boolean;
}

/** How long a nested transaction may stay idle before it is taken to be waiting for a statement that waits for it. */
export const PATIENCE_MS = 1000;
/** A read loses nothing by a rollback. This wait only keeps it from seeing the half of a busy transaction. */
const READ_PATIENCE_MS = 20;

interface Waiter {
  sender: Sender;
  readsOnly: boolean;
  start(): void;
}

/**
 * Decides when each statement of one handler may be sent. A savepoint undoes all that was sent after it, by whomever,
 * so while a nested transaction is open, the rest of the handler waits for its end.
 */
export class StatementQueue {
  /** From the outermost in. */
  readonly open: Nested[] = [];
  private readonly waiting: Waiter[] = [];
  private running = 0;
  private exclusive = false;
  private idleTimer: NodeJS.Timeout | undefined;

  constructor(private readonly onStall: () => void) {}

  /** Calls `send` in its turn, which is at once if nothing is in the way. `send` must not throw. */
  take<Value>(sender: Sender, options: SendOptions, send: () => Promise<Value>): Promise<Value> {
    if (this.maySend(sender)) return this.run(options, send);
    return new Promise((resolve) => {
      const start = (): void => resolve(this.run(options, send));
      this.waiting.push({ sender, readsOnly: options.readsOnly ?? false, start });
      if (!this.idleTimer || options.readsOnly) this.watchIdleness();
    });
  }

  /** Lets every waiter go on, to find that the transaction has ended. */
  close(): void {
    this.open.length = 0;
    clearTimeout(this.idleTimer);
    for (const waiter of this.waiting.splice(0)) waiter.start();
  }

  private maySend({ own, callbacks }: Sender): boolean {
    const top = this.open.at(-1);
    if (this.exclusive) return false;
    return !top || top === own || top.admitsAll || (top.callback !== undefined && callbacks.includes(top.callback));
  }

  private run<Value>({ exclusive }: SendOptions, send: () => Promise<Value>): Promise<Value> {
    this.running++;
    this.exclusive ||= exclusive;
    return send().finally(() => {
      this.running--;
      if (exclusive) this.exclusive = false;
      this.startWaiters();
    });
  }

  private startWaiters(): void {
    while (this.startFirst(({ sender }) => this.maySend(sender)));
    this.watchIdleness();
  }

  private startFirst(may: (waiter: Waiter) => boolean): boolean {
    const index = this.exclusive ? -1 : this.waiting.findIndex(may);
    if (index >= 0) this.waiting.splice(index, 1)[0]?.start();
    return index >= 0;
  }

  private watchIdleness(): void {
    clearTimeout(this.idleTimer);
    this.idleTimer = undefined;
    const top = this.open.at(-1);
    if (!top || this.running > 0 || this.waiting.length === 0) return;
    // Where the callback is known, whatever waits is outside it, and has no reason to hurry.
    const admitsReads = !top.callback && this.waiting.some(({ readsOnly }) => readsOnly);
    const admit = (): void => {
      this.idleTimer = undefined;
      if (this.running > 0) return;
      if (admitsReads) return void this.startFirst(({ readsOnly }) => readsOnly);
      top.admitsAll = true;
      this.onStall();
      this.startWaiters();
    };
    this.idleTimer = setTimeout(admit, admitsReads ? READ_PATIENCE_MS : PATIENCE_MS);
  }
}
