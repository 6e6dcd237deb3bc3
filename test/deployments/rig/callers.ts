import type { Once } from 'onceward';
import { expect, until } from '../../support/index.js';
import { Hopeless } from '../../support/until.js';

const COMMANDS = ['transition', 'handler', 'transition', 'workflow', 'transition'];
const CALLERS = 12;
const MOST_REQUESTS = 50_000;
const patiently = { timeoutMs: 90_000 };

/** Sends each request over HTTP and through the library at once, waits for both answers, and keeps them. */
export class Callers {
  readonly answers = new Map<string, { command: string; balance: number }>();
  #sent = 0;
  #stopped = false;
  #failure: unknown;
  #loops: Promise<void>[] = [];

  constructor(
    private readonly apiUrl: string,
    private readonly once: Once,
    private readonly provider: string,
  ) {}

  start() {
    const loop = async () => {
      while (!this.#stopped && this.#sent < MOST_REQUESTS) {
        const n = this.#sent++;
        // One wallet is hot.
        await this.send(`r${n}`, COMMANDS[n % COMMANDS.length], `w${n % 7 ? n % 97 : 0}`);
      }
    };
    const fail = (error: unknown) => {
      this.#failure ??= error;
    };
    this.#loops = Array.from({ length: CALLERS }, () => loop().catch(fail));
  }

  async untilAnswered(more: number) {
    const goal = this.answers.size + more;
    await until(() => this.#failure || this.answers.size >= goal, { what: `${more} more answers`, ...patiently });
    if (this.#failure) throw this.#failure;
  }

  halt() {
    this.#stopped = true;
  }

  async finish() {
    this.halt();
    await Promise.all(this.#loops);
    if (this.#failure) throw this.#failure;
  }

  post(requestId: string, command: string, wallet: string) {
    return fetch(`${this.apiUrl}/v1/commands/${command}`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'idempotency-key': requestId, prefer: 'wait=10' },
      body: JSON.stringify({ wallet, provider: this.provider }),
    });
  }

  /** Tries again only where a caller is told to: the work is not final, or Postgres is away. */
  async send(requestId: string, command: string, wallet: string) {
    const overHttp = async () => {
      const response = await this.post(requestId, command, wallet);
      const body = await response.json();
      if (![200, 202, 503].includes(response.status)) throw new Hopeless(JSON.stringify(body));
      return body.result;
    };
    const inProcess = () =>
      this.once.submit(command, { wallet, provider: this.provider }, { requestId, waitMs: 10_000 }).then(
        (record) => record.result,
        (error) => Promise.reject(error.code === 'UNAVAILABLE' ? error : new Hopeless(String(error))),
      );
    const what = `the answer to ${requestId}`;
    const [first, second] = await Promise.all([overHttp, inProcess].map((ask) => until(ask, { what, ...patiently })));
    expect(second).toEqual(first);
    const answer = { command, balance: first.balance };
    expect(answer).toEqual(this.answers.get(requestId) ?? answer);
    this.answers.set(requestId, answer);
  }
}
