import { setTimeout as sleep } from 'node:timers/promises';
import type { History, ResolveOptions } from 'onceward';
import { type BulkRun, type Intent, isFinal, keyOf } from './checker/evidence.js';
import type { Reply } from './post.js';
import type { Provider } from './provider.js';
import type { Told } from './subject/told.js';

const POLL_MS = 300;
/** A disputed call needs two decisions: that its first try did not happen, and that its second did. */
const ROUNDS = 2;

type Post = (api: number, path: string, body: object) => Promise<Reply | undefined>;

/** Operators who race each other, through different APIs, and repeat whatever has had no reply. */
export class Operators {
  readonly bulkRuns: BulkRun[] = [];
  applied = 0;
  refused = 0;
  #tries = 0;
  #closed = false;

  constructor(
    private readonly provider: Provider,
    private readonly post: Post,
  ) {}

  /**
   * Three read the same history and reach the same decision, which is true when they reach it. Two submit it at once,
   * and the third once the request has moved on.
   */
  async dispute(intent: Intent): Promise<void> {
    let seen = await this.#untilAtRest(intent);
    for (let round = 0; round < ROUNDS && seen?.request.reason === 'in_doubt'; round++) {
      const outcome = this.#findOut(intent, seen);
      if (!outcome) return;
      const decision = { id: intent.id, scope: intent.scope, step: 'charge', outcome, ifRevision: seen.revision };
      await Promise.all([this.#submit(decision), this.#submit(decision)]);
      await this.#untilAtRest(intent);
      await this.#submit(decision);
      seen = await this.#untilAtRest(intent);
    }
  }

  /** Each time that the request is seen parked, two run one bulk action on its command, beside those for other requests. */
  async unpark(intent: Intent, lookUp: () => Promise<Told | undefined>): Promise<void> {
    const action = intent.kind === 'bulk.redriven' ? 'redrive' : 'cancel';
    const target = { action, filter: { command: intent.kind } };
    const isAnswer = ({ status }: Reply['body']): boolean => status !== 'UNAVAILABLE';
    for (; !this.#closed; await sleep(POLL_MS)) {
      const status = (await lookUp())?.status;
      if (isFinal(status) || status === 'RESULT_EXPIRED') return;
      if (status !== 'parked') continue;
      if (action === 'redrive') this.provider.mended.add(keyOf(intent));
      const asOf = (await this.#insist('preview', target, isAnswer))?.asOf;
      const run: BulkRun = { id: `bulk-${this.bulkRuns.length}`, action, done: [] };
      this.bulkRuns.push(run);
      const runOnce = (): Promise<Reply['body']> => this.#insist('bulk', { ...target, id: run.id, asOf }, isAnswer);
      run.done = (await Promise.all([runOnce(), runOnce()])).map((told) => told?.done ?? told?.detail);
    }
  }

  close(): void {
    this.#closed = true;
  }

  /** While a try has not reached the provider, a frozen worker may still send it, and nobody can rule the call out. */
  #findOut(intent: Intent, { steps }: History): ResolveOptions['outcome'] | undefined {
    const { calls, booking } = this.provider.statement(keyOf(intent));
    if (booking) return { kind: 'done', value: { booking } };
    return calls === steps.find(({ name }) => name === 'charge')?.sends ? { kind: 'absent' } : undefined;
  }

  #untilAtRest({ id, scope }: Intent): Promise<History | undefined> {
    return this.#insist('history', { id, scope }, ({ request }) => request.final || request.status === 'parked');
  }

  /** A decision whose reply is lost is sent again as it is. */
  async #submit(decision: object): Promise<void> {
    const told = await this.#insist('resolve', decision, ({ status }) => status !== 'UNAVAILABLE');
    if (told?.status === 'resolved') this.applied++;
    if (told?.status === 'NOT_APPLICABLE') this.refused++;
  }

  async #insist(path: string, body: object, isAnswer: (answer: Reply['body']) => boolean): Promise<Reply['body']> {
    for (; !this.#closed; await sleep(POLL_MS)) {
      const reply = await this.post(this.#tries++ % 2, path, body);
      if (reply?.status === 200 && isAnswer(reply.body)) return reply.body;
    }
    return undefined;
  }
}
