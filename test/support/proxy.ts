import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

export interface LostReplyOptions {
  /** What the client then sees: a closed connection (the default), or silence. */
  leave?: 'cut' | 'stalled';
  /** Count the payload only on a connection that has sent this, in the same chunk or before. */
  after?: string | RegExp;
}

interface Link {
  client: Socket;
  server: Socket;
  stalled: boolean;
  /** Set between a trap's payload and the reply to it. */
  sprung?: Trap | undefined;
}

interface Trap extends LostReplyOptions {
  payload: string | RegExp;
  primed: WeakSet<Link>;
}

function holds(chunk: Buffer, pattern: string | RegExp): boolean {
  return typeof pattern === 'string' ? chunk.includes(pattern) : pattern.test(chunk.toString());
}

/** A TCP proxy on loopback that breaks on request. Give `url` to the client in place of the server's. */
export class FaultProxy {
  /** How many replies `dropReplyTo` has dropped. Assert on it, or the fault may never have happened. */
  droppedReplies = 0;
  readonly #target: URL;
  readonly #listener = createServer({ noDelay: true }, (client) => this.#accept(client));
  readonly #links = new Set<Link>();
  readonly #traps = new Set<Trap>();
  #newLinks: 'pass' | 'refuse' | 'stall' = 'pass';
  #delayMs = 0;

  private constructor(targetUrl: string) {
    this.#target = new URL(targetUrl);
    if (this.#target.hostname !== '127.0.0.1') throw new Error('A fault proxy fronts servers on 127.0.0.1 only.');
  }

  static async start(targetUrl: string): Promise<FaultProxy> {
    const proxy = new FaultProxy(targetUrl);
    await once(proxy.#listener.listen(0, '127.0.0.1'), 'listening');
    return proxy;
  }

  get url(): string {
    const url = new URL(this.#target);
    url.port = String((this.#listener.address() as AddressInfo).port);
    return url.href;
  }

  /** Closes every connection. New ones work. */
  cut(): void {
    for (const link of this.#links) this.#sever(link);
  }

  /** Closes every connection, and new ones too until `restore`. */
  refuse(): void {
    this.#newLinks = 'refuse';
    this.cut();
  }

  /** Holds all bytes and closes until `restore`, so that each side believes the other is still there. */
  stall({ newConnections = true } = {}): void {
    if (newConnections) this.#newLinks = 'stall';
    for (const link of this.#links) link.stalled = true;
  }

  /** Holds each chunk this long, in each direction. */
  delay(ms: number): void {
    this.#delayMs = ms;
  }

  /** Once: lets a client's chunk with this payload reach the server, and loses the answer. */
  dropReplyTo(payload: string | RegExp, options: LostReplyOptions = {}): void {
    this.#traps.add({ payload, primed: new WeakSet(), ...options });
  }

  /** Ends all faults, and delivers what was held. */
  restore(): void {
    this.#newLinks = 'pass';
    this.#delayMs = 0;
    this.#traps.clear();
    for (const link of this.#links) link.stalled = false;
  }

  async close(): Promise<void> {
    this.refuse();
    await new Promise((resolve) => this.#listener.close(resolve));
  }

  #accept(client: Socket): void {
    if (this.#newLinks === 'refuse') return void client.resetAndDestroy();
    const server = connect({ host: this.#target.hostname, port: Number(this.#target.port), noDelay: true });
    const link: Link = { client, server, stalled: this.#newLinks === 'stall' };
    this.#links.add(link);
    // Else Node would answer a close by itself, even during a stall.
    client.allowHalfOpen = server.allowHalfOpen = true;
    void this.#carry(link, client, (chunk) => this.#toServer(link, chunk));
    void this.#carry(link, server, (chunk) => this.#toClient(link, chunk));
  }

  async #carry(link: Link, from: Socket, deliver: (chunk: Buffer) => Promise<unknown>): Promise<void> {
    const unstalled = async (): Promise<void> => {
      while (link.stalled) await sleep(5);
    };
    from.on('error', () => {});
    try {
      for await (const chunk of from.iterator({ destroyOnReturn: false })) {
        if (this.#delayMs > 0) await sleep(this.#delayMs);
        await unstalled();
        await deliver(chunk);
      }
    } catch {
      // A reset ends the link as a close does.
    }
    await unstalled();
    this.#sever(link);
  }

  async #toServer(link: Link, chunk: Buffer): Promise<void> {
    for (const trap of this.#traps) {
      if (trap.after === undefined || holds(chunk, trap.after)) trap.primed.add(link);
      if (link.sprung || !trap.primed.has(link) || !holds(chunk, trap.payload)) continue;
      link.sprung = trap;
      this.#traps.delete(trap);
    }
    await new Promise((resolve) => link.server.write(chunk, resolve));
  }

  async #toClient(link: Link, chunk: Buffer): Promise<unknown> {
    if (!link.sprung) return new Promise((resolve) => link.client.write(chunk, resolve));
    if (this.#links.has(link) && !link.server.writableEnded) {
      this.droppedReplies++;
      // An orderly close lets the server finish what it was sent; with a pipeline, this reply may be an earlier one.
      link.server.end();
      if (link.sprung.leave === 'stalled') link.stalled = true;
    }
  }

  #sever(link: Link): void {
    link.stalled = false;
    link.client.destroy();
    link.server.destroy();
    this.#links.delete(link);
  }
}
