import { checkName, checkWhole } from '../../define/definition.js';
import { SetupError } from '../../request/errors.js';

type Scope = string | number | null | undefined;
type AfterServerError = 'rerun' | 'replay' | 'park';

export interface IdempotencyOptions<Request> {
  /**
   * Says whose key it is: the signed-in user or tenant. A request for which it gives no scope gets 401. With `false`,
   * all callers share their keys.
   */
  scope: ((request: Request) => Scope | Promise<Scope>) | false;
  /**
   * Runs the route in one transaction, which commits its writes together with its stored answer. An answer of 400 or
   * more rolls them back. It is for routes whose only effects are in the database: a route that calls the outside world
   * belongs in a workflow. Default `false`.
   */
  transaction?: boolean;
  /**
   * With `false`, a request that has no key runs each time that it is sent, though with `transaction` it still runs in
   * one. Default `true`.
   */
  required?: boolean;
  /** The form field that holds the key if the header does not. Default `request_id`. */
  field?: string | false;
  /** Accept only keys that came from `once.issueToken`. */
  requireToken?: boolean;
  /** How long a duplicate waits for the first answer, before a 409. Default 0, or 10,000 for a key from a form. */
  waitMs?: number;
  /**
   * What happens when a request is retried after a 5xx: the route runs again (`rerun`, the default), the 5xx is
   * replayed (`replay`), or the key is parked (`park`).
   */
  onServerError?: AfterServerError;
  /**
   * What happens to the key after a crash, a timeout, or a 5xx that follows a hang-up: `park` (the default) parks it,
   * and `rerun` frees it. With `transaction`, it is always freed.
   */
  onCrash?: 'park' | 'rerun';
  /**
   * A route that has not ended its answer within this time counts as crashed. Default 300,000, or 30,000 with
   * `transaction`.
   */
  timeoutMs?: number;
  /** Further headers to store and replay. `Set-Cookie` is not allowed among them. */
  replayHeaders?: readonly string[];
  /**
   * A larger answer is sent but not stored, or with `transaction` is rolled back. Default 512 KiB; it must fit the
   * app's `limits.resultBytes` as base64.
   */
  maxAnswerBytes?: number;
  /** The most that the middleware reads of a body that no parser has read. Default 1 MiB. */
  maxBodyBytes?: number;
  /** A value to compare in place of the body, such as the checksum of an upload. */
  body?(request: Request): unknown;
  /** Records show the command as `guard:<name>`. Default `http`. */
  name?: string;
}

const REPLAYED_HEADERS = [
  'cache-control',
  'content-disposition',
  'content-encoding',
  'content-language',
  'content-location',
  'content-range',
  'content-security-policy',
  'content-type',
  'etag',
  'last-modified',
  'link',
  'location',
  'x-content-type-options',
];

/** These headers belong to one session or one connection, so a replay must not repeat them. */
export const NEVER_REPLAYED = /^(set-cookie2?|content-length|transfer-encoding|connection|keep-alive|trailer)$/i;

type Optional = 'waitMs' | 'body';
export type Policy<Request> = Required<Omit<IdempotencyOptions<Request>, Optional>> &
  Pick<IdempotencyOptions<Request>, Optional>;

function oneOf<Word extends string>(option: string, given: Word | undefined, words: [Word, ...Word[]]): Word {
  if (given === undefined || words.includes(given)) return given ?? words[0];
  throw new SetupError(`${option} must be one of: ${words.join(', ')}.`);
}

export function toPolicy<Request>(options: IdempotencyOptions<Request>): Policy<Request> {
  if (typeof options?.scope !== 'function' && options?.scope !== false) {
    throw new SetupError(
      'idempotency needs a scope: a function that names the signed-in user or tenant. ' +
        "Pass scope: false only if any caller may see any other's answers.",
    );
  }
  const { required = true, requireToken = false, transaction = false, replayHeaders = [], waitMs } = options;
  if (requireToken && !required) throw new SetupError('requireToken would mean nothing with required: false.');
  if (typeof transaction !== 'boolean') throw new SetupError('transaction must be true or false.');
  const parking = (['onCrash', 'onServerError'] as const).find((option) => options[option] === 'park');
  if (transaction && parking) {
    throw new SetupError(
      `${parking}: 'park' contradicts transaction: true, under which a route that fails leaves nothing to check. ` +
        'A route with effects outside the database belongs in a workflow.',
    );
  }
  const forbidden = replayHeaders.find((name) => NEVER_REPLAYED.test(name));
  if (forbidden) throw new SetupError(`The header ${forbidden} is never replayed. Take it out of replayHeaders.`);
  return {
    ...options,
    required,
    requireToken,
    transaction,
    field: options.field ?? 'request_id',
    waitMs: waitMs === undefined ? undefined : checkWhole('waitMs', waitMs, 0, 60_000),
    onServerError: oneOf('onServerError', options.onServerError, ['rerun', 'replay', 'park']),
    onCrash: oneOf('onCrash', options.onCrash, transaction ? ['rerun'] : ['park', 'rerun']),
    timeoutMs: checkWhole('timeoutMs', options.timeoutMs ?? (transaction ? 30_000 : 300_000), 1, 2 ** 30),
    replayHeaders: [...REPLAYED_HEADERS, ...replayHeaders.map((name) => name.toLowerCase())],
    maxAnswerBytes: checkWhole('maxAnswerBytes', options.maxAnswerBytes ?? 512 * 1024),
    maxBodyBytes: checkWhole('maxBodyBytes', options.maxBodyBytes ?? 1024 * 1024),
    name: checkName('guard', options.name ?? 'http'),
  };
}
