import type { ClientBase } from 'pg';
import { brand, hasBrand } from '../request/brand.js';
import { SetupError } from '../request/errors.js';
import type { AppCheck } from './checks.js';
import { type Command, checkName, checkWhole, type Throttle } from './definition.js';
import type { Example } from './examples.js';
import { isTransition } from './kinds.js';
import type { Machine } from './machine.js';
import { checkSchedules, type Schedule } from './schedule.js';
import type { Authenticate, Routes } from './serving.js';
import type { Sink } from './sinks.js';
import type { Source } from './sources.js';
import { requireListed, throttlesByName } from './throttle.js';

export interface Limits {
  /** The largest input that is accepted. Default 256 KiB. */
  inputBytes: number;
  /** The largest result that is stored. Default 1 MiB. */
  resultBytes: number;
}

export interface Retention {
  /** How long a final request's input and result are kept. Default 7 days. */
  resultMs: number;
  /** How long a request's id still cannot run again after its result has been removed. Default 90 days. */
  tombstoneMs: number;
}

/** A transaction that has begun, and in which none of the app's code has run yet. */
export interface TransactionStart {
  /** A pg client on the transaction, with the same guards as a handler's. */
  client: ClientBase;
  /** The scope of every request that the transaction will run. It is `''` for requests that have none. */
  scope: string;
}

const DAY_MS = 86_400_000;
const CENTURY_MS = 36_500 * DAY_MS;

export interface AppOptions<Exposed extends Command> {
  /** The name is part of every request's identity and of the queue's name, so keep it stable. */
  name: string;
  commands?: readonly Command[];
  /** The commands that HTTP callers may send. None by default. */
  expose?: readonly Exposed[];
  /** Further state machines for the dashboard to draw. Those of the app's transitions are drawn anyway. */
  machines?: readonly Pick<Machine, 'name' | 'transitions'>[];
  /** The throttles that the app's commands and calls use. */
  throttles?: readonly Throttle[];
  /** The schedules that the app's workers fire, besides those that are put while it runs. */
  schedules?: readonly Schedule[];
  /** Refuse requests that have no scope. */
  requireScope?: boolean;
  /** A folder of the app's own drizzle migrations. */
  migrations?: URL | string;
  drizzle?: { schema?: Record<string, unknown>; casing?: 'snake_case' | 'camelCase' };
  /**
   * Runs first in the transaction of a handler, a `step.transaction`, a transactional guard or a batch of transitions,
   * to set a role or a setting for row-level security. It does not run for `once.db`, which has no scope.
   */
  onTransaction?: (start: TransactionStart) => unknown;
  limits?: Partial<Limits>;
  retention?: Partial<Retention>;
  /** Once about this many requests are ready and have not yet run, new submits get `UNAVAILABLE`. Default: no limit. */
  maxBacklog?: number;
  /** The same limit for each scope by itself. Its paused and throttled requests count here, but not in `maxBacklog`. */
  maxBacklogPerScope?: number;
  /** How long Redis keeps a final record that was asked for. Default 60,000; 0 turns the cache off. */
  cacheMs?: number;
  /** Queues and topics of your own, which every worker reads besides Onceward's. */
  sources?: readonly Source[];
  /** Where emitted events go. */
  sinks?: readonly Sink[];
  authenticate?: Authenticate;
  routes?: Routes;
  /** Further checks for `doctor`. Those that warn or fail are also logged when a worker or a server starts. */
  checks?: readonly AppCheck[];
  /** Example calls to the API, which `onceward dev` prints as curl lines. */
  examples?: readonly Example<NoInfer<Exposed>>[];
}

export interface App<Exposed extends Command = Command>
  extends Pick<
    AppOptions<Exposed>,
    'name' | 'migrations' | 'drizzle' | 'onTransaction' | 'authenticate' | 'routes' | 'checks'
  > {
  readonly commands: ReadonlyMap<string, Command>;
  readonly throttles: ReadonlyMap<string, Throttle>;
  readonly schedules: readonly Schedule[];
  readonly expose: readonly Exposed[];
  readonly machines: readonly Pick<Machine, 'name' | 'transitions'>[];
  readonly examples: readonly Example[];
  readonly sources: readonly Source[];
  readonly sinks: readonly Sink[];
  readonly requireScope: boolean;
  readonly limits: Limits;
  readonly retention: Retention;
  readonly maxBacklog: number | undefined;
  readonly maxBacklogPerScope?: number | undefined;
  readonly cacheMs: number;
}

export function defineApp<Exposed extends Command = never>(options: AppOptions<Exposed>): App<Exposed> {
  const { expose = [], sources = [], sinks = [], limits, retention } = options;
  const name = checkName('app', options.name);
  const commands = new Map<string, Command>();
  for (const command of options.commands ?? []) {
    if (commands.has(command.name)) throw new SetupError(`App ${name} has two commands named ${command.name}.`);
    commands.set(command.name, command);
  }
  const throttles = throttlesByName(name, options.throttles ?? []);
  for (const command of commands.values()) {
    if (!command.throttle) continue;
    if (isTransition(command)) throw new SetupError(`${command.name} is a transition, which cannot have a throttle.`);
    requireListed(throttles, command.throttle, `The command ${command.name}`);
  }
  for (const command of expose) {
    if (commands.get(command.name) !== command) {
      throw new SetupError(`App ${name} exposes ${command.name}. Add it to "commands" too.`);
    }
  }
  const examples: readonly Example[] = options.examples ?? [];
  for (const example of examples) {
    if ('send' in example && !expose.some((command) => command === example.send)) {
      throw new SetupError(`An example of app ${name} sends ${example.send.name}. Add it to "expose".`);
    }
  }
  const repeated = sinks.find((sink, index) => sinks.findIndex((other) => other.name === sink.name) < index);
  if (repeated) throw new SetupError(`App ${name} has two sinks named ${repeated.name}. Give each its own "name".`);
  if (options.checks?.some((check) => typeof check?.name !== 'string' || typeof check.examine !== 'function')) {
    throw new SetupError(`Each check of app ${name} needs a "name" and an "examine" function.`);
  }
  if (options.onTransaction !== undefined && typeof options.onTransaction !== 'function') {
    throw new SetupError(`The "onTransaction" of app ${name} must be a function.`);
  }
  const app: App<Exposed> = {
    ...options,
    commands,
    throttles,
    schedules: [...(options.schedules ?? [])],
    expose,
    machines: options.machines ?? [],
    examples,
    sources,
    sinks,
    requireScope: options.requireScope ?? false,
    limits: {
      inputBytes: checkWhole('limits.inputBytes', limits?.inputBytes ?? 256 * 1024),
      resultBytes: checkWhole('limits.resultBytes', limits?.resultBytes ?? 1024 * 1024),
    },
    retention: {
      resultMs: checkWhole('retention.resultMs', retention?.resultMs ?? 7 * DAY_MS, 1, CENTURY_MS),
      tombstoneMs: checkWhole('retention.tombstoneMs', retention?.tombstoneMs ?? 90 * DAY_MS, 0, CENTURY_MS),
    },
    maxBacklog: options.maxBacklog === undefined ? undefined : checkWhole('maxBacklog', options.maxBacklog),
    maxBacklogPerScope:
      options.maxBacklogPerScope === undefined
        ? undefined
        : checkWhole('maxBacklogPerScope', options.maxBacklogPerScope),
    cacheMs: checkWhole('cacheMs', options.cacheMs ?? 60_000, 0),
  };
  checkSchedules(app, app.schedules);
  return brand(app, 'app');
}

export function isApp(value: unknown): value is App {
  return hasBrand(value, 'app');
}
