import type { Postgres } from '../adapters/postgres/postgres.js';
import { Batcher } from '../flow/batcher.js';
import type { Channel } from '../flow/channel.js';
import { chunks } from '../flow/lists.js';
import type { Waiters } from '../results/waiters.js';
import type { LocalWorker } from './local-worker.js';
import type { Delivered, Woken } from './notices-sql.js';
import { deliverNotices } from './notices-sql.js';

const PAGE = 512;
// A workflow's row is mostly locked for a moment only, so a notice that met the lock is tried again a few times.
const LOCKED_PAUSES_MS = [5, 20, 80];
// NOTIFY takes 8,000.
const MESSAGE_BYTES = 7000;

/** Wakes the workflows whose signal has come or whose children have ended. */
export class Notices {
  private readonly rounds: Batcher<undefined, Delivered>;
  private lockedRetry: NodeJS.Timeout | undefined;
  private listening = false;
  private closed = false;

  constructor(
    app: string,
    postgres: Postgres,
    private readonly localWorker: LocalWorker,
    /** Tells the workers of other processes, for a process that has none of its own. */
    private readonly channel: Channel | undefined,
    private readonly waiters: Waiters,
  ) {
    this.rounds = new Batcher({ limit: Number.MAX_SAFE_INTEGER }, async (callers) => {
      const round = await deliverNotices(postgres, app, PAGE);
      this.passOn(round.woken);
      return callers.map(() => round);
    });
  }

  /** Acts on a page of notices, and says whether there may be more. */
  async deliver(): Promise<boolean> {
    return (await this.rounds.add(undefined)).delivered >= PAGE;
  }

  /** Acts on notices that have just committed. It only saves time: what it fails to do, any worker's sweeper does. */
  readonly deliverSoon = (retries = 0): void => {
    if (this.closed) return;
    const afterRound = ({ kept }: Delivered): void => {
      const pauseMs = LOCKED_PAUSES_MS[retries];
      if (kept === 0 || pauseMs === undefined || this.lockedRetry) return;
      this.lockedRetry = setTimeout(() => {
        this.lockedRetry = undefined;
        this.deliverSoon(retries + 1);
      }, pauseMs).unref();
    };
    this.rounds.add(undefined).then(afterRound, () => undefined);
  };

  /** Has this process's worker run the workflows that other processes wake. */
  listen(): void {
    const offerAll = (message: string): void => {
      if (!this.localWorker.isWorking()) return;
      for (const [line = '', command = '', scope = ''] of message.split('\n').map((entry) => entry.split('\t'))) {
        if (/^-?\d{1,19}$/.test(line)) this.localWorker.offer({ line, command, scope }, false);
      }
    };
    if (!this.listening) this.channel?.listen(offerAll, () => undefined);
    this.listening = true;
  }

  async close(): Promise<void> {
    this.closed = true;
    await this.rounds.drained();
    this.channel?.close();
  }

  private passOn(woken: Woken[]): void {
    this.waiters.announce(woken);
    if (this.localWorker.isWorking()) for (const line of woken) this.localWorker.offer(line, false);
    else {
      const entries = woken.map(({ line, command, scope }) => [line, command, scope].join('\t'));
      for (const some of chunks(entries, MESSAGE_BYTES, (entry) => Buffer.byteLength(entry) + 1))
        void this.channel?.send(some.join('\n'));
    }
  }
}
