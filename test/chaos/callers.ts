import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from 'onceward/client';
import { type Answer, type Intent, isFinal, type Misfit } from './checker/evidence.js';
import { type Action, SCOPES } from './load.js';
import { Operators } from './operators.js';
import { post, type Reply } from './post.js';
import type { Producers } from './producers.js';
import { APIS, type Stage } from './stage.js';
import type { Call } from './subject/app.js';
import { refusal, type Told, tell } from './subject/told.js';
import { Wakers } from './wakers.js';

const TIMEOUT_MS = 6000;
const RETRY_MS = 300;
const BATCH = 200;
const COLLECT_MS = 8000;
const IN_ONE_COMMIT = ['transition', 'transfer', 'handler.shared'];
const RECORDED = ['queued', 'running', 'parked'];
// A guard's caller also sees its own work's failures, and runs that are under way.
const GUARD_AGAIN = ['UNAVAILABLE', 'REQUEST_PROCESSING', 'THROWN'];

interface Waiting {
  call: Call;
  hear(told: Told | undefined): void;
}

/** Well-behaved clients: each tries again with the same id until it has an answer, and notes all that it is told. */
export class Callers {
  readonly intents: Intent[] = [];
  readonly misfits: Misfit[] = [];
  readonly operators: Operators;
  copies = 0;
  /** How many actions have had no answer yet. */
  open = 0;
  readonly #batches: Waiting[][] = APIS.map(() => []);
  readonly #wakers = new Wakers({ post: (...args) => this.#post(...args), lookUp: (...args) => this.lookUp(...args) });
  #ticks = 0;
  readonly #closing = new AbortController();

  constructor(
    private readonly stage: Stage,
    private readonly producers: Producers,
  ) {
    setMaxListeners(0, this.#closing.signal);
    this.operators = new Operators(stage.provider, (api, path, body) => this.#post(api, path, body));
  }

  async act(action: Action): Promise<void> {
    this.open++;
    await this.#act(action).finally(() => this.open--);
  }

  lookUp(intent: Intent, api: number, waitMs = 0): Promise<Told | undefined> {
    return this.#ask(intent, api, (at) => this.#call(at, { ...callOf(intent, 'lookup'), waitMs }));
  }

  /** Comes back for each request until it has heard how that ended, since the result will expire. */
  async keepCollecting(): Promise<void> {
    let unfinished: Intent[] = [];
    for (let taken = 0; !this.#closed; await sleep(COLLECT_MS, undefined, { ref: false })) {
      const due = unfinished.filter(({ answers }) => !tellsEnding(answers.at(-1)));
      await Promise.all(due.map((intent, index) => this.lookUp(intent, index % APIS.length)));
      unfinished = due.concat(this.intents.slice(taken));
      taken = this.intents.length;
    }
  }

  /** Pauses or resumes a scope, and tries until an API has done it. */
  async setPaused(scope: string, paused: boolean): Promise<void> {
    await this.#insist(0, async (api) => {
      const reply = await this.#post(api, paused ? 'pause' : 'resume', { scope });
      return reply?.status === 200 ? { status: 'done', detail: '' } : undefined;
    });
  }

  close(): void {
    this.#closing.abort();
    this.operators.close();
    this.#wakers.close();
  }

  get #closed(): boolean {
    return this.#closing.signal.aborted;
  }

  async #act(action: Action): Promise<void> {
    const { intent, api, verb } = action;
    const { scope, id, kind, input } = intent;
    if (verb === 'lookup') return void (await this.lookUp(intent, api));
    if (verb === 'wake') return this.#wakers.play(intent, action.plan, () => this.#act(action.first));
    if (verb === 'follow') return this.#follow(intent, api);
    if (verb === 'edit') return this.#edit(action);
    if (verb === 'unpark') return this.operators.unpark(intent, () => this.lookUp(intent, api, 2000));
    if (verb === 'misfit') return this.#sendMisfit(action);
    if (verb === 'operate') return this.operators.dispute(intent);
    if (verb === 'cancel') {
      intent.cancelAsked = true;
      const askedAt = ++this.#ticks;
      const reply = await this.#post(api, `v1/requests/${id}/cancel`, {}, scope);
      if (reply?.status === 200) this.#note(intent, askedAt, fromHttp(reply));
      return;
    }
    if (Number.isFinite(intent.sentAt)) this.copies++;
    else {
      intent.sentAt = ++this.#ticks;
      intent.sentAtMs = Date.now();
      this.intents.push(intent);
    }
    if (verb === 'kafka') {
      intent.kafkaAt ||= ++this.#ticks;
      return this.producers.toKafka(input.account, { request_id: id, scope, command: kind, input });
    }
    intent.onlyKafka = false;
    if (verb === 'bullmq') return this.producers.toBullmq({ request_id: id, scope, command: kind, input });
    await this.#ask(intent, api, async (at) => {
      if (verb === 'guard') return kind === 'guard.route' ? this.#route(at, intent) : this.#guard(at, intent);
      // Only a caller who waits as long as its command may run takes the path of one commit.
      const waitMs = verb !== 'execute' ? 0 : IN_ONE_COMMIT.includes(kind) ? 8000 : 200;
      if (verb !== 'http') return this.#call(at, { ...callOf(intent, verb), waitMs });
      const headers = { 'idempotency-key': id, ...(input.amount % 2 === 0 && { prefer: 'wait=1' }) };
      const reply = await this.#post(at, `v1/commands/${kind}`, input, scope, headers);
      return reply && fromHttp(reply);
    });
  }

  async #ask(intent: Intent, api: number, ask: (api: number) => Promise<Told | undefined>): Promise<Told | undefined> {
    let askedAt = 0;
    const told = await this.#insist(api, (at) => {
      askedAt = ++this.#ticks;
      return ask(at);
    });
    if (told) this.#note(intent, askedAt, told);
    return told;
  }

  async #insist(api: number, ask: (api: number) => Promise<Told | undefined>): Promise<Told | undefined> {
    for (let tries = 0; !this.#closed; tries++) {
      const told = await ask((api + tries) % APIS.length);
      if (told && told.status !== 'UNAVAILABLE') return told;
      if (tries > 0) await sleep(RETRY_MS);
    }
    return undefined;
  }

  #note(intent: Intent, askedAt: number, { status, detail, attempts }: Told): void {
    if (status === 'RESULT_EXPIRED') {
      intent.expiredAtMs ??= Date.now();
      // An answer that was asked for earlier may have been heard after the ending.
      const ending = intent.answers.findLast(tellsEnding);
      if (ending && ending !== intent.answers.at(-1)) intent.answers = intent.answers.concat(ending);
      return;
    }
    const heardAt = ++this.#ticks;
    intent.answers = intent.answers.concat({ askedAt, heardAt, status, detail, attempts });
    if (isFinal(status) || RECORDED.includes(status)) intent.acceptedAt = Math.min(intent.acceptedAt, heardAt);
  }

  async #guard(api: number, intent: Intent): Promise<Told | undefined> {
    const reply = await this.#post(api, 'guard', callOf(intent, 'submit'));
    if (reply?.status !== 200) return reply && fromHttp(reply);
    if (reply.body.status === 'REQUEST_PARKED') return { status: 'parked', detail: 'in_doubt' };
    return GUARD_AGAIN.includes(reply.body.status) || !/^[A-Z_]+$|^succeeded$/.test(reply.body.status)
      ? undefined
      : reply.body;
  }

  async #route(api: number, intent: Intent): Promise<Told | undefined> {
    const headers = { 'idempotency-key': intent.id };
    const reply = await this.#post(api, 'route', callOf(intent, 'submit'), intent.scope, headers);
    if (!reply || reply.status >= 500 || reply.body.code === 'REQUEST_PROCESSING') return undefined;
    if (reply.status === 200) return { status: 'succeeded', detail: JSON.stringify(reply.body) };
    return { status: reply.body.code, detail: reply.body.detail };
  }

  async #edit({ intent, api, plan: { earlier, moved, again, pauseMs } }: Action & { verb: 'edit' }): Promise<void> {
    const move = async (draft: Intent): Promise<void> => {
      draft.movedAt = ++this.#ticks;
      // A move is refused while a worker looks at the draft, and for good once the draft is final.
      const last = await this.#insist(api, async (at) => {
        const told = await this.#call(at, callOf(draft, 'reschedule'));
        return told?.status === 'NOT_APPLICABLE' && !/is final/.test(told.detail) ? undefined : told;
      });
      // A record's status is in lower case. Any other refusal is the checker's to report.
      if (last && !/^([a-z]+|NOT_APPLICABLE)$/.test(last.status)) this.#note(draft, draft.movedAt, last);
    };
    await this.#act({ intent: earlier, api, verb: 'submit' });
    await Promise.all([moved === 'racing' && move(earlier), this.#act({ intent, api: 1 - api, verb: 'submit' })]);
    if (moved === 'too-late') await move(earlier);
    await this.#act({ intent: earlier, api, verb: again });
    await sleep(pauseMs);
    await this.lookUp(intent, api);
    await move(intent);
  }

  /** Follows as a customer's page would. One that never hears the end leaves the campaign stuck. */
  async #follow(intent: Intent, api: number): Promise<void> {
    const { scope, id } = intent;
    await this.#untilAccepted(intent);
    const issued = await this.#insist(api, async (at) => {
      const reply = await this.#post(at, 'watch', { id }, scope);
      return reply?.status === 200 ? { status: 'issued', detail: reply.body.token } : undefined;
    });
    if (!issued) return;
    const client = createClient({ baseUrl: this.#urlOf(api), watchToken: issued.detail, timeoutMs: Infinity });
    const askedAt = ++this.#ticks;
    try {
      for await (const record of client.follow(id, { signal: this.#closing.signal })) {
        intent.followed = (intent.followed ?? 0) + 1;
        this.#note(intent, askedAt, tell(record));
        if (record.status === 'parked') return;
      }
    } catch (error) {
      if (!this.#closed) this.#note(intent, askedAt, refusal(error as Error));
    }
  }

  async #untilAccepted(intent: Intent): Promise<void> {
    while (!Number.isFinite(intent.acceptedAt) && !this.#closed) await sleep(RETRY_MS);
  }

  async #sendMisfit({ intent, api, flaw, route }: Action & { verb: 'misfit' }): Promise<void> {
    // Only an id that is recorded can be reused. Before that, either copy might rightly win.
    if (flaw === 'reused') await this.#untilAccepted(intent);
    const mark = `misfit-${this.misfits.length}`;
    const misfit: Misfit = { mark, expected: 'quarantine' };
    this.misfits.push(misfit);
    const id = flaw === 'reused' ? intent.id : mark;
    const input = { ...intent.input, mark, amount: flaw === 'reused' ? intent.input.amount + 1 : 'much' };
    const message =
      flaw === 'unreadable' ? `{"${mark}` : { request_id: id, scope: intent.scope, command: intent.kind, input };
    if (route === 'kafka') return this.producers.toKafka(input.account, message);
    if (route === 'bullmq') return this.producers.toBullmq(message);
    misfit.expected = flaw === 'reused' ? 'IDEMPOTENCY_KEY_REUSED' : 'INVALID_INPUT';
    const told = await this.#insist(api, async (at) => {
      const reply = await this.#post(at, `v1/commands/${intent.kind}`, input, intent.scope, { 'idempotency-key': id });
      return reply && fromHttp(reply);
    });
    misfit.answer = told?.status;
  }

  /** Calls of the library in an API's process. Those of one tick share an HTTP request. */
  #call(api: number, call: Call): Promise<Told | undefined> {
    const batch = this.#batches[api] as Waiting[];
    const send = async (waiting: Waiting[]): Promise<void> => {
      const reply = await this.#post(
        api,
        'calls',
        waiting.map(({ call }) => call),
      );
      for (const [index, { hear }] of waiting.entries())
        hear(reply?.status === 200 ? reply.body[index] : reply && fromHttp(reply));
    };
    return new Promise((hear) => {
      // One that waits goes alone, or it would hold back the answers of the rest.
      if (call.waitMs) return void send([{ call, hear }]);
      if (batch.push({ call, hear }) > 1) return;
      setImmediate(() => {
        while (batch.length > 0) void send(batch.splice(0, BATCH));
      });
    });
  }

  #urlOf(api: number): string {
    return `http://127.0.0.1:${this.stage.member(APIS[api]).place.env.PORT}`;
  }

  #post(api: number, path: string, body: unknown, scope = SCOPES[0], headers = {}): Promise<Reply | undefined> {
    const url = `${this.#urlOf(api)}/${path}`;
    return post(url, body, TIMEOUT_MS, { ...headers, authorization: `Bearer key-${scope}` }).catch(() => undefined);
  }
}

/** What a guard's caller is told lacks the attempts, which the checker needs. */
function tellsEnding(answer: Answer | undefined): boolean {
  return isFinal(answer?.status) && answer?.attempts !== undefined;
}

function callOf({ scope, id, kind, input }: Intent, verb: Call['verb']): Call {
  return { verb, scope, id, kind, input };
}

function fromHttp({ status, body }: Reply): Told {
  const record = status < 300 ? body : body.request;
  if (!record) return { status: body.code, detail: body.detail };
  const detail = record.status === 'succeeded' ? JSON.stringify(record.result) : (record.error?.code ?? record.reason);
  return { status: record.status, detail: detail ?? '', attempts: record.attempts };
}
