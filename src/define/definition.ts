import type { StandardSchemaV1 } from '@standard-schema/spec';
import { within } from '../flow/deadline.js';
import { invalidInput, SetupError } from '../request/errors.js';
import { isName, NAME_RULE } from '../request/identity.js';

export type Schema = StandardSchemaV1;
/** The input as a caller sends it, before the schema has parsed it. */
export type Sent<Input extends Schema> = StandardSchemaV1.InferInput<Input>;
/** The input as a handler gets it, after the schema has parsed it. */
export type Parsed<Input extends Schema> = StandardSchemaV1.InferOutput<Input>;

export interface RetryPolicy {
  /** How many tries a request gets, the first included. Default 8. */
  attempts: number;
  /** The pause before the first retry. Each later pause is twice as long, with jitter. Default 200. */
  baseMs: number;
  /** The longest pause between two tries. Default 60,000. */
  maxMs: number;
}

/** A limit that all workers share, from `defineThrottle`. */
export interface Throttle {
  readonly name: string;
  readonly rate: { readonly count: number; readonly perMs: number } | undefined;
  readonly concurrency: number | undefined;
  readonly perScope: boolean;
}

/** The options that every kind of command takes. */
export interface CommonOptions<Name extends string, Input extends Schema> {
  name: Name;
  input: Input;
  /** Shown in the OpenAPI description. */
  description?: string;
  retry?: Partial<RetryPolicy>;
  /** How long one try may take. In a workflow, the limit applies to each step. Default 30,000. */
  timeoutMs?: number;
  /**
   * Whether the entity's later requests wait for a parked request (`hold`) or pass it (`skip`). The default is `hold`
   * for a workflow, and `skip` for other commands.
   */
  whenParked?: 'hold' | 'skip';
  /** Each new request cancels its entity's earlier requests of this command that have not begun. It needs an entity. */
  supersedes?: boolean;
  /** Accept only ids that came from `issueToken`. A handler's child requests need no token. */
  requireToken?: boolean;
  /** Names of fields that operators do not see, at any depth of any request of the app. */
  hide?: readonly string[];
}

/** A command of any kind, as callers know it. */
export interface Command<Name extends string = string, Input extends Schema = Schema, Result = unknown> {
  readonly kind: 'handler' | 'transition' | 'workflow';
  readonly name: Name;
  readonly input: Input;
  readonly description: string | undefined;
  readonly retry: RetryPolicy;
  readonly timeoutMs: number;
  readonly whenParked: 'hold' | 'skip';
  readonly requireToken: boolean;
  readonly supersedes?: boolean;
  readonly shareTransaction?: boolean;
  readonly hide: readonly string[];
  readonly concurrency?: number | undefined;
  readonly throttle?: Throttle | undefined;
  entity?(input: unknown): string | null | undefined;
  /** This property only carries the result's type, and is never set. */
  readonly '~result'?: Result;
}

export type InputOf<Of extends Command> = Sent<Of['input']>;
export type ResultOf<Of extends Command> = Of extends Command<string, Schema, infer Result> ? Result : never;

// The longest delay that both setTimeout and Postgres' timeouts take.
const MAX_TIMER_MS = 2 ** 31 - 1;

export function checkWhole(what: string, value: number, least = 1, most = MAX_TIMER_MS): number {
  if (Number.isInteger(value) && value >= least && value <= most) return value;
  throw new SetupError(`${what} must be a whole number from ${least} to ${most}.`);
}

export function checkName<Name extends string>(what: string, name: Name): Name {
  if (isName(name)) return name;
  throw new SetupError(`The ${what} name ${JSON.stringify(name)} must be ${NAME_RULE}.`);
}

export function checkQueueName(name: string): string {
  if (typeof name === 'string' && /^[^:\p{Cc}]+$/u.test(name)) return name;
  throw new SetupError(`${JSON.stringify(name)} cannot name a queue, topic or group: it is empty, or holds a colon.`);
}

export function commonParts<Name extends string, Input extends Schema>(
  options: CommonOptions<Name, Input> & { concurrency?: number; throttle?: Throttle | undefined; entity?: unknown },
  whenParked: 'hold' | 'skip',
): Omit<Command<Name, Input>, 'kind' | '~result'> {
  const { input, retry, concurrency, supersedes = false } = options;
  const name = checkName('command', options.name);
  if (typeof input?.['~standard']?.validate !== 'function') {
    throw new SetupError(`The input of ${name} must be a Standard Schema, such as one from zod or valibot.`);
  }
  if (typeof supersedes !== 'boolean') throw new SetupError(`supersedes of ${name} must be true or false.`);
  if (supersedes && !options.entity)
    throw new SetupError(`${name} has supersedes, so it needs an entity: that says which requests replace each other.`);
  return {
    name,
    input,
    supersedes,
    description: options.description,
    throttle: options.throttle,
    retry: {
      attempts: checkWhole(`retry.attempts of ${name}`, retry?.attempts ?? 8),
      baseMs: checkWhole(`retry.baseMs of ${name}`, retry?.baseMs ?? 200, 0),
      maxMs: checkWhole(`retry.maxMs of ${name}`, retry?.maxMs ?? 60_000, 0),
    },
    timeoutMs: checkWhole(`timeoutMs of ${name}`, options.timeoutMs ?? 30_000, 1, MAX_TIMER_MS >> 1),
    whenParked: options.whenParked ?? whenParked,
    requireToken: options.requireToken ?? false,
    // Fields are hidden by name, so the last part of a path such as `card.number` is added. Alone, the path would hide
    // nothing.
    hide: (options.hide ?? []).flatMap((field) => [field, field.slice(field.lastIndexOf('.') + 1)]),
    concurrency: concurrency === undefined ? undefined : checkWhole(`concurrency of ${name}`, concurrency),
  };
}

const VALIDATE_TIMEOUT_MS = 5000;

export interface Validated {
  input: unknown;
  entity: string | null;
}

/** Parses stored or canonical JSON text afresh, so that no schema or handler can alter what was sent. */
export async function parseWith(schema: Schema, text: string): Promise<unknown> {
  const checking = schema['~standard'].validate(JSON.parse(text));
  const checked = 'then' in checking ? await within(VALIDATE_TIMEOUT_MS, 'Checking the input', checking) : checking;
  if (checked.issues) throw refusalOf(checked.issues, JSON.parse(text));
  return checked.value;
}

export function refusalOf(issues: readonly StandardSchemaV1.Issue[], input: unknown): Error {
  return invalidInput(
    issues.map(({ path = [], message }) => {
      const keys = path.map((part) => (typeof part === 'object' ? part.key : part));
      const refused = keys.reduce((value, key) => Object(value)[key], input);
      return { field: keys.map(String).join('.'), message: withoutValue(message, refused).slice(0, 200) };
    }),
  );
}

/** Some schema libraries quote the value that they refuse, and a refusal goes to logs, spans and operators. */
function withoutValue(message: string, value: unknown): string {
  if (typeof value !== 'string' && typeof value !== 'number') return message;
  const text = String(value);
  const unquoted = message.replaceAll(`"${text}"`, '"…"');
  // A short value, such as "int", is likely to be a word of the message itself.
  return text.length >= (/\d/.test(text) ? 3 : 12) ? unquoted.replaceAll(text, '…') : unquoted;
}

export async function validate(command: Command, text: string): Promise<Validated> {
  const input = await parseWith(command.input, text);
  return { input, entity: command.entity?.(input) ?? null };
}
