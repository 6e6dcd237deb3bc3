import { Redis as Client } from 'ioredis';
import { Child } from './child.js';
import { temporaryFolder } from './leftovers.js';
import { programPath } from './programs.js';
import { Server } from './server.js';

export interface RedisOptions {
  /** Turns `appendonly` on. Without it, Redis comes back empty. */
  durable?: boolean;
}

export class Redis extends Server {
  protected readonly readyLine = /Ready to accept connections/;
  protected readonly stopSignal = 'SIGTERM';
  readonly #options: RedisOptions;

  private constructor(options: RedisOptions) {
    super(temporaryFolder('redis'));
    this.#options = options;
  }

  static start(options: RedisOptions = {}): Promise<Redis> {
    return new Redis(options).open();
  }

  get url(): string {
    return `redis://127.0.0.1:${this.port}`;
  }

  protected spawn(): Child {
    const appendonly = this.#options.durable ? 'yes' : 'no';
    const args = ['--port', String(this.port), '--bind', '127.0.0.1', '--save', '', '--appendonly', appendonly];
    return new Child(programPath('redis', 'redis-server'), args, { cwd: this.folder.path });
  }

  /** Runs one command on a connection of its own. */
  async call(command: string, ...args: (string | number)[]): Promise<unknown> {
    const client = new Client(this.url, { retryStrategy: null, commandTimeout: 10_000 }).on('error', () => {});
    return client.call(command, ...args).finally(() => client.disconnect());
  }

  async flush(): Promise<void> {
    await this.call('FLUSHALL');
  }
}
