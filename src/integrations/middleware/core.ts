import { randomUUID } from 'node:crypto';
import type { GuardOptions } from '../../define/guard.js';
import type { Once } from '../../define/once.js';
import { inDoubt, isRejection } from '../../define/outcomes.js';
import { idempotencyKey } from '../../http/headers.js';
import { digestValue } from '../../request/digest.js';
import { OncewardError, SetupError } from '../../request/errors.js';
import { checkRequestId } from '../../request/identity.js';
import { type Content, digestPairs, isForm } from './content.js';
import { openTransaction } from './open-transaction.js';
import { type IdempotencyOptions, type Policy, toPolicy } from './options.js';
import { Recording } from './recording.js';
import { type Answer, fromStored, problem, type Reply, refusalOf, replayed, toStored } from './replies.js';
import type { RouteTransaction } from './route-transaction.js';

/** A request, as any framework can describe it. */
export interface Incoming {
  method: string;
  /** The path and the query. */
  url: string;
  keyHeader: string | undefined;
  contentType: string | undefined;
  content(maxBytes: number): Promise<Content>;
  /** Whether the app has given up waiting for the route. */
  timedOut?(): boolean;
}

/** What a framework's adapter must do with a request. */
export type Decision =
  /** Send `reply`, which is a replay or a refusal, and do not run the route. */
  | { kind: 'reply'; reply: Reply }
  /** Run the route, and feed its answer to `recording`. */
  | { kind: 'record'; recording: Recording }
  /** Run the route inside `transaction.run`, feed its answer to `transaction`, and send nothing until that has settled. */
  | { kind: 'transact'; transaction: RouteTransaction }
  /** Run the route as if the middleware were not there. */
  | { kind: 'unprotected' };

const SAFE_METHODS = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE']);
// Each of these statuses asks the client to send the same request again, later or with fresh credentials.
const TRY_AGAIN = new Set([401, 425, 429]);
const TIMEOUTS = new Set([408, 504]);
// A duplicate from a form waits for the first answer, because a browser shows the answer to the second click, and does
// not retry.
const FORM_WAIT_MS = 10_000;
const PROTECTED = Symbol.for('onceward.cleared');

export function isSafe(method: string): boolean {
  return SAFE_METHODS.has(method);
}

/** Every rule of the middleware. The frameworks' adapters only describe requests and carry answers. */
export class Idempotency<Request extends object> {
  readonly policy: Policy<Request>;

  constructor(
    private readonly once: Pick<Once, 'guard'>,
    options: IdempotencyOptions<Request>,
  ) {
    if (typeof once?.guard !== 'function') throw new SetupError('idempotency takes the awaited result of connect.');
    this.policy = toPolicy(options);
  }

  async decide(request: Request, incoming: Incoming): Promise<Decision> {
    if (isSafe(incoming.method)) return { kind: 'unprotected' };
    // If the middleware were mounted twice, the inner one would wait for the outer one, which would then store the
    // inner one's 409.
    if (PROTECTED in request) throw new SetupError('This request passes through idempotency twice. Mount it once.');
    try {
      return await this.identify(request, incoming);
    } catch (thrown) {
      const reply = refusalOf(thrown);
      if (!reply) throw thrown;
      return { kind: 'reply', reply };
    }
  }

  private async identify(request: Request, incoming: Incoming): Promise<Decision> {
    const { field, required, body, maxBodyBytes, name, onCrash, timeoutMs, requireToken, transaction } = this.policy;
    const { method, url, keyHeader } = incoming;
    const inForm = keyHeader === undefined && field !== false && isForm(incoming.contentType);
    let content = inForm ? await incoming.content(maxBodyBytes) : undefined;
    const key = keyHeader === undefined ? (field ? content?.form?.[field] : undefined) : keyIn(keyHeader);
    if (key === undefined && !required && !transaction) return { kind: 'unprotected' };
    if (key === undefined && required) {
      const where = `an Idempotency-Key header${inForm ? ` or the field ${field}` : ''}`;
      throw new OncewardError('IDEMPOTENCY_KEY_MISSING', `Send ${where}: one value for each intent.`);
    }
    // A request with no key gets one that nobody can repeat, so that its writes are as atomic as any other's.
    const requestId = key === undefined ? `keyless:${randomUUID()}` : checkRequestId(key);
    const scope = await this.scopeOf(request);

    if (body) content = { digest: digestValue(await body(request)) };
    content ??= await incoming.content(maxBodyBytes);
    if (content.digest === undefined) {
      const detail =
        'The server cannot compare a body of this type with that of a retry. ' +
        'Its idempotency middleware must come before whatever reads the body, or be given the option "body".';
      return { kind: 'reply', reply: problem(415, 'BODY_NOT_COMPARABLE', detail) };
    }
    const [path = ''] = url.split('?', 1);
    const input = { method, path, query: digestPairs(url.slice(path.length + 1)), body: content.digest };
    const { waitMs = inForm ? FORM_WAIT_MS : 0 } = this.policy;
    Object.defineProperty(request, PROTECTED, { value: true });
    const options = { requestId, scope, input, name, timeoutMs, requireToken, waitMs };
    if (!transaction) return this.openGuard({ ...options, onCrash }, incoming);
    return this.transact(request, options, key !== undefined);
  }

  private async transact(request: Request, options: GuardOptions, hasKey: boolean): Promise<Decision> {
    const { replayHeaders, maxAnswerBytes } = this.policy;
    const opening = await openTransaction(this.once, options, {
      maxAnswerBytes,
      // A hang-up changes nothing here, since a route that is cut short leaves nothing behind.
      freesKey: (status) => this.whatRetryMeets(status, false) === 'rerun',
      toStored: (answer) => (hasKey ? toStored(answer, replayHeaders, maxAnswerBytes) : { httpStatus: answer.status }),
    });
    if (opening.kind === 'transact') opening.transaction.attachTo(request);
    return opening;
  }

  private async scopeOf(request: Request): Promise<string> {
    if (!this.policy.scope) return '';
    const scope = (await this.policy.scope(request)) ?? '';
    if (scope === '') throw new OncewardError('UNAUTHENTICATED', 'Sign in to send this request.');
    if (typeof scope === 'string' || Number.isFinite(scope)) return String(scope);
    // As text, every user would be "[object Object]" or "NaN", and so share one scope.
    throw new SetupError('The scope function of idempotency must return a string or a number.');
  }

  /** Resolves as soon as the route may run. The guard stays open until the recording has ended. */
  private openGuard(options: GuardOptions, incoming: Incoming): Promise<Decision> {
    return new Promise((proceed, refuse) => {
      let recording: Recording | undefined;
      let answered = false;
      const givenUp = (): boolean => recording?.clientGone === true || incoming.timedOut?.() === true;
      const freesKey = (status: number): boolean => this.whatRetryMeets(status, givenUp()) === 'rerun';
      const guarded = this.once.guard(options, async ({ signal }) => {
        recording = new Recording(this.policy.maxAnswerBytes, signal, stored, freesKey);
        proceed({ kind: 'record', recording });
        const answer = await recording.answer;
        answered = true;
        return this.resultToStore(answer, givenUp());
      });
      const stored: Promise<Reply | undefined> = guarded.then(
        (value) => {
          if (answered) return undefined;
          const reply = replayed(fromStored(value));
          if (!recording) proceed({ kind: 'reply', reply });
          return reply;
        },
        (thrown: unknown) => {
          // Even if Postgres could not take it, the route's own answer is the truest that the client can get.
          if (answered) return undefined;
          const reply = refusalOf(thrown);
          if (reply && !recording && isRejection(thrown)) proceed({ kind: 'reply', reply: replayed(reply) });
          else if (!recording) refuse(thrown);
          // The adapter may have kept the route's error from the app, which then sends nothing.
          return reply ?? problem(500, 'INTERNAL_ERROR', 'The request failed, and may have taken effect.');
        },
      );
    });
  }

  private resultToStore(answer: Answer, givenUp: boolean): unknown {
    const { replayHeaders, maxAnswerBytes } = this.policy;
    const { status } = answer;
    const next = this.whatRetryMeets(status, givenUp);
    if (next === 'replay') return toStored(answer, replayHeaders, maxAnswerBytes);
    const failure = new Error(`The route answered ${status}.`);
    throw next === 'park' ? inDoubt(failure) : failure;
  }

  private whatRetryMeets(status: number, givenUp: boolean): 'rerun' | 'replay' | 'park' {
    const { onServerError, onCrash } = this.policy;
    if (status < 500 && !TIMEOUTS.has(status)) return TRY_AGAIN.has(status) ? 'rerun' : 'replay';
    // A hang-up or a timeout counts as a crash, because it may cut a route short at any point, or leave it at work.
    const cutShort = givenUp || TIMEOUTS.has(status);
    return cutShort && onServerError === 'rerun' ? onCrash : onServerError;
  }
}

/**
 * Reads the key from a header's joined value. Not every framework keeps repeated headers apart, but all join them in
 * the same way.
 */
function keyIn(header: string): string {
  const values = header.startsWith('"') ? [header] : header.split(', ');
  return idempotencyKey({ headers: { 'idempotency-key': header }, headersDistinct: { 'idempotency-key': values } });
}
