import type { Child } from './child.js';
import type { Folder } from './leftovers.js';
import { freePort } from './ports.js';

/** A throwaway server, which keeps its port and its folder from one start to the next. */
export abstract class Server {
  port = 0;
  protected readonly folder: Folder;
  #child: Child | undefined;

  /** Its own word that it is ready. A probe of the port could reach somebody else's server. */
  protected abstract readonly readyLine: RegExp;
  protected abstract readonly stopSignal: NodeJS.Signals;
  protected abstract spawn(): Child;

  protected constructor(folder: Folder) {
    this.folder = folder;
  }

  /** The first start. It tries another port if one was taken in the meantime. */
  protected async open(): Promise<this> {
    for (let tries = 1; ; tries++) {
      try {
        this.port = await freePort();
        await this.start();
        return this;
      } catch (error) {
        if (tries < 3 && /already in use/i.test(String(error))) continue;
        await this.close();
        throw error;
      }
    }
  }

  async start(): Promise<void> {
    if (this.#child && this.#child.exit === undefined) throw new Error(`${this.#child.label} is running already.`);
    this.#child = this.spawn();
    await this.#child.waitForLine(this.readyLine, { timeoutMs: 60_000 });
  }

  /** An orderly shutdown. */
  async stop(): Promise<void> {
    this.#child?.signal(this.stopSignal);
    await this.#child?.exited();
  }

  /** Ends it with no chance to save anything. */
  async crash(): Promise<void> {
    await this.#child?.kill();
  }

  /** What it has written since its latest start. */
  get log(): string[] {
    return this.#child?.lines ?? [];
  }

  describe(): string {
    return this.#child?.describe() ?? '';
  }

  async close(): Promise<void> {
    await this.crash();
    await this.folder.remove();
  }
}
