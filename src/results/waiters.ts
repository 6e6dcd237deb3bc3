import { crc32 } from 'node:zlib';
import { type Batcher, listBatcher } from '../flow/batcher.js';
import type { Channel } from '../flow/channel.js';
import { chunks } from '../flow/lists.js';
import { Wakeup } from '../flow/wakeup.js';
import { type Identity, identityKey } from '../request/identity.js';
import type { Ending } from '../request/stored.js';

// Every waiter reads again this often, in case a message was lost. They all read at once,
// so it costs one query however many there are.
const REREAD_MS = 1000;
// Keeps a message within NOTIFY's 8,000 bytes.
const HASHES_PER_MESSAGE = 700;
// Behind a slow channel, further news is dropped, and the waiters find it when they read again.
const MAX_WAITING_HASHES = 100_000;
// A busy worker would otherwise send one message for each handler.
const MESSAGE_GAP_MS = 4;
const BUSY_MESSAGE_GAP_MS = 20;

/** How a request ended, with the time of its commit. */
export type CommittedEnding = Ending & { finishedAt: number };

export interface Watch {
  /** Set if this process has finished the request. */
  readonly ending: CommittedEnding | undefined;
  /** Returns when the request may have changed, or after `ms`. */
  wait(ms: number): Promise<void>;
  /** The caller has left, or the process is closing. */
  readonly cancelled: boolean;
  end(): void;
}

interface Waiter {
  key: string;
  wakeup: Wakeup;
  ending?: CommittedEnding;
}

// Messages carry a short hash in place of each identity. A collision only makes a waiter read once more.
const hashOf = (identity: Identity): number => crc32(identityKey(identity));

/** Wakes those who wait for a request, in this process and in others. */
export class Waiters {
  private readonly waiting = new Map<number, Set<Waiter>>();
  private readonly listeners = new Map<number, Set<() => void>>();
  private readonly outgoing: Batcher<number[], undefined[]>;
  private rereads: NodeJS.Timeout | undefined;
  private closed = false;

  constructor(private readonly channel: Channel | undefined) {
    const pace = { limit: HASHES_PER_MESSAGE, gapMs: MESSAGE_GAP_MS, busyGapMs: BUSY_MESSAGE_GAP_MS };
    this.outgoing = listBatcher(pace, async (hashes) => {
      await channel?.send(hashes.join());
      return [];
    });
  }

  /** Start watching before reading, so that no change falls between the two. */
  watch(identity: Identity, signal: AbortSignal | undefined): Watch {
    this.start();
    const hash = hashOf(identity);
    const wakeup = new Wakeup();
    const waiter: Waiter = { key: identityKey(identity), wakeup };
    const sameHash = this.waiting.get(hash) ?? new Set();
    this.waiting.set(hash, sameHash.add(waiter));
    signal?.addEventListener('abort', wakeup.notify);
    const isCancelled = (): boolean => this.closed || signal?.aborted === true;
    return {
      wait: (ms) => wakeup.wait(ms),
      get ending() {
        return waiter.ending;
      },
      get cancelled() {
        return isCancelled();
      },
      end: () => {
        signal?.removeEventListener('abort', wakeup.notify);
        if (sameHash.delete(waiter) && sameHash.size === 0) this.waiting.delete(hash);
      },
    };
  }

  /** Calls `onNews` when a change is announced, and at no other time, until the returned function is called. */
  listen(identity: Identity, onNews: () => void): () => void {
    this.start();
    const hash = hashOf(identity);
    const sameHash = this.listeners.get(hash) ?? new Set();
    this.listeners.set(hash, sameHash.add(onNews));
    return () => {
      if (sameHash.delete(onNews) && sameHash.size === 0) this.listeners.delete(hash);
    };
  }

  /** Gives the ending to those who wait in this process, which spares them a read. It wakes nobody. */
  provideEnding(request: Identity, ending: CommittedEnding): void {
    if (this.waiting.size === 0) return;
    for (const waiter of this.waiting.get(hashOf(request)) ?? []) {
      if (waiter.key === identityKey(request)) waiter.ending = ending;
    }
  }

  /** Tells every process that these requests have changed in a way that callers wait for. */
  announce(requests: Identity[]): void {
    if (requests.length === 0) return;
    const hashes = requests.map(hashOf);
    this.hear(hashes);
    if (!this.channel || this.outgoing.backlog > MAX_WAITING_HASHES) return;
    for (const run of chunks(hashes, HASHES_PER_MESSAGE)) void this.outgoing.add(run);
  }

  /** Wakes the waiters in this process alone. A caller of `execute` needs that, since it runs its own retries. */
  wakeLocally(request: Identity): void {
    this.hear([hashOf(request)]);
  }

  /** Ends every wait, now and from now on. */
  cancel(): void {
    this.closed = true;
    clearInterval(this.rereads);
    this.wakeAll();
  }

  async close(): Promise<void> {
    await this.outgoing.drained();
    this.channel?.close();
  }

  private start(): void {
    if (this.rereads || this.closed) return;
    this.rereads = setInterval(this.wakeAll, REREAD_MS).unref();
    this.channel?.listen((message) => this.hear(message.split(',').map(Number)), this.wakeAll);
  }

  private hear(hashes: number[]): void {
    this.wake(hashes);
    if (this.listeners.size === 0 || this.closed) return;
    for (const hash of hashes) for (const onNews of this.listeners.get(hash) ?? []) onNews();
  }

  private wake(hashes: Iterable<number>): void {
    if (this.waiting.size === 0) return;
    for (const hash of hashes) for (const { wakeup } of this.waiting.get(hash) ?? []) wakeup.notify();
  }

  private readonly wakeAll = (): void => this.wake(this.waiting.keys());
}
