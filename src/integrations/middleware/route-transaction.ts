import { AsyncLocalStorage } from 'node:async_hooks';
import type { TransactionContext } from '../../define/command.js';
import type { GuardContext } from '../../define/guard.js';
import { OncewardError, SetupError } from '../../request/errors.js';
import { decidesOutcome, OutcomeWatch } from './outcome-watch.js';
import type { Answer, HeaderValues, Reply } from './replies.js';

/** What a route that runs with `transaction: true` can do in its transaction. */
export type RouteContext = GuardContext & TransactionContext;

const TRANSACTION = Symbol.for('onceward.route-transaction');

/** One run of a route inside a transaction. It collects the whole answer, of which nothing is sent before `settled`. */
export class RouteTransaction {
  readonly answer: Promise<Answer>;
  /** The route has ended its answer, or failed. */
  ended = false;
  /** The route has thrown, so its writes are incomplete whatever the app's error handler answers. */
  threw = false;
  head: Omit<Answer, 'body'> | undefined;
  private readonly watch = new OutcomeWatch();
  private readonly enter = AsyncLocalStorage.snapshot();
  private readonly chunks: Buffer[] = [];
  private size = 0;
  private resolve!: (answer: Answer) => void;
  private reject!: (thrown: unknown) => void;

  /** It must be made inside the guard's work, whose asynchronous context it keeps for the route. */
  constructor(
    readonly context: RouteContext,
    private readonly maxBytes: number,
    /** Resolves once the transaction is over: with a reply if that must be sent in place of the route's answer. */
    readonly settled: Promise<Reply | undefined>,
    /** Whether an answer with this status would let a retry run the route again. */
    private readonly freesKey: (status: number) => boolean,
  ) {
    this.answer = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  get body(): Buffer {
    return Buffer.concat(this.chunks);
  }

  /** Lets `transactionOf` and `runningIn` find this by the framework's request. */
  attachTo(request: object): void {
    Object.defineProperty(request, TRANSACTION, { value: this });
  }

  /** Runs a part of the route in the transaction's asynchronous context, which joined clients follow. */
  run<Value>(part: () => Value): Value {
    // Entering again would drop what the app has put in an AsyncLocalStorage of its own since.
    return this.watch.isCurrent ? part() : this.enter(() => this.watch.run(part));
  }

  begin(status: number, headers: HeaderValues): void {
    if (this.head || this.ended) return;
    this.head = { status, headers };
    // An error handler that does not know `inDoubt` or `reject` turns it into a plain 500.
    const { outcome } = this.watch;
    if (outcome && this.freesKey(status)) this.fail(outcome);
  }

  add(chunk: Uint8Array): void {
    if (this.ended) return;
    this.size += chunk.length;
    // The chunk is copied, since a stream may fill the same buffer again.
    if (this.size <= this.maxBytes) this.chunks.push(Buffer.from(chunk));
    else this.fail(new OncewardError('TOO_LARGE', `The answer is larger than maxAnswerBytes, ${this.maxBytes}.`));
  }

  end(): void {
    if (this.ended || !this.head) return;
    this.ended = true;
    this.resolve({ ...this.head, body: this.body });
  }

  /** Rolls back without an answer from the route. `inDoubt` parks the key, a rejection is final, and all else frees it. */
  fail(thrown: unknown): void {
    this.ended = true;
    this.reject(thrown);
  }

  /** Notes what the route has thrown. Unless that ends the run, the app's error handler may still answer. */
  sawError(thrown: unknown): void {
    if (this.ended) return;
    this.threw = true;
    if (this.head || decidesOutcome(thrown)) this.fail(thrown);
    else this.watch.sawOtherError(thrown);
  }
}

export function runningIn(request: object): RouteTransaction | undefined {
  return Reflect.get(request, TRANSACTION);
}

export function contextOf(request: object): RouteContext {
  const transaction = runningIn(Object(request));
  if (transaction) return transaction.context;
  throw new SetupError(
    'This request has no transaction. Its route must come after idempotency with transaction: true, ' +
      'and its method must not be GET, HEAD, OPTIONS or TRACE.',
  );
}
