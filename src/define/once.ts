import type { Receipt, RequestRecord } from '../request/record.js';
import type { Admin, RescheduleOptions } from './admin.js';
import type { Database, OuterTransaction } from './database.js';
import type { Command, InputOf, ResultOf } from './definition.js';
import type { Guard, Token } from './guard.js';
import type { Schedules } from './schedule-api.js';
import type { SendSignal, SignalOptions } from './signals.js';
import type { Source } from './sources.js';

export interface LookupOptions {
  scope?: string | undefined;
  /** Wait up to this long, 60,000 at most, for the request to be final or parked. */
  waitMs?: number | undefined;
  /** Ends the wait early. The answer is then the record as it stands. */
  signal?: AbortSignal | undefined;
}

export interface FollowOptions {
  scope?: string | undefined;
  /** Ends the loop, with no error. It does not cancel the request. */
  signal?: AbortSignal | undefined;
}

export interface WatchTokenOptions {
  scope?: string | undefined;
  /** How long the token is valid. Default: one hour. At most 30 days. */
  ttlMs?: number | undefined;
}

export interface ExecuteOptions extends LookupOptions {
  /** The request's id. Use the same one for every try of one intent. */
  requestId: string;
  /** The W3C trace to continue. Default: the active OpenTelemetry span. */
  traceparent?: string | undefined;
}

export interface SubmitOptions extends ExecuteOptions {
  /** The request runs no earlier than this. */
  runAt?: Date | undefined;
  /** Records the request in this transaction, so that it runs only if the transaction commits. */
  tx?: OuterTransaction | undefined;
}

export interface Health {
  ready: boolean;
  /** What keeps the process from being ready, in words for an operator. */
  problems: string[];
}

export interface MigrateOptions {
  /** Spreads the tables that grow over a Citus cluster. Requests wait while their rows are copied. */
  distribute?: boolean | undefined;
}

export interface WorkOptions {
  /** Further sources for this worker to read, besides the app's own. */
  sources?: readonly Source[];
  /** How long `stop` waits for running requests. Default 10,000. */
  drainMs?: number;
}

export interface Worker {
  /** The worker is ready if Postgres answers and deliveries can be taken. */
  health(): Promise<Health>;
  /** Takes no more work, waits up to `drainMs` for what is running, and hands the rest to other workers. */
  stop(): Promise<void>;
}

export interface ServeOptions {
  /** Default: `HOST`, or 127.0.0.1. Any host but loopback needs API keys or `authenticate`. */
  host?: string;
  /** Default: `PORT`, or 3000. With 0, any free port. */
  port?: number;
  /**
   * While this many HTTP requests are in their handlers, further ones get 503. Default: `ONCEWARD_MAX_IN_FLIGHT`, or
   * 2,048.
   */
  maxInFlight?: number;
  /** While this many event streams are open, further ones get 503. Default: `ONCEWARD_MAX_STREAMS`, or 10,000. */
  maxStreams?: number;
  /** The origins whose pages may look requests up and follow them, or `*`. Default: `ONCEWARD_CORS_ORIGINS`, or none. */
  corsOrigins?: readonly string[];
  /** Default: `ONCEWARD_API_KEYS`. */
  apiKeys?: readonly { scope: string; key: string }[];
}

export interface AdminKey {
  /** The name that is recorded as the actor of each action taken with this key. */
  name: string;
  key: string;
}

export interface ServeAdminOptions {
  /** Default: `HOST`, or 127.0.0.1. */
  host?: string;
  /** Default: `ONCEWARD_ADMIN_PORT`, or 3001. With 0, any free port. */
  port?: number;
  /** Default: `ONCEWARD_ADMIN_KEYS`. With no keys, other machines can reach only the health routes. */
  keys?: readonly AdminKey[];
}

export interface Server {
  url: string;
  close(): Promise<void>;
}

/** An app, connected to its servers. */
export interface Once {
  /** A drizzle database on Onceward's connection pool, for the app's own reads. */
  readonly db: Database;
  readonly admin: Admin;
  readonly schedules: Schedules;
  /** Brings Onceward's schema, and then the app's own, up to date. Many processes may call it at once. */
  migrate(): Promise<void>;
  migrate(options: MigrateOptions): Promise<void>;
  /** Records a request and queues it. A duplicate gets the first one's record. */
  submit<Of extends Command>(command: Of, input: InputOf<Of>, options: SubmitOptions): Promise<Receipt<ResultOf<Of>>>;
  submit(command: string, input: unknown, options: SubmitOptions): Promise<Receipt>;
  /** Records a request as `submit` does, but runs it in this process and waits for it, by default up to 30 s. */
  execute<Of extends Command>(command: Of, input: InputOf<Of>, options: ExecuteOptions): Promise<Receipt<ResultOf<Of>>>;
  execute(command: string, input: unknown, options: ExecuteOptions): Promise<Receipt>;
  /** Moves a request that has not begun to another time, or throws `NOT_APPLICABLE`. */
  reschedule(requestId: string, options: RescheduleOptions): Promise<RequestRecord>;
  /** Tells what became of a request, or gives `undefined` if its id was never seen. */
  lookup(requestId: string, options?: LookupOptions): Promise<RequestRecord | undefined>;
  /** Looks a request up, with its result typed by the command. A request of another command gives `undefined`. */
  lookup<Of extends Command>(
    command: Of,
    requestId: string,
    options?: LookupOptions,
  ): Promise<RequestRecord<ResultOf<Of>> | undefined>;
  /** Yields the record now and at each change, until it is final. An id that was never seen throws `REQUEST_NOT_FOUND`. */
  follow(requestId: string, options?: FollowOptions): AsyncGenerator<RequestRecord, void>;
  /** Follows a request, with its result typed by the command. A request of another command counts as not found. */
  follow<Of extends Command>(
    command: Of,
    requestId: string,
    options?: FollowOptions,
  ): AsyncGenerator<RequestRecord<ResultOf<Of>>, void>;
  /** Issues a token with which an HTTP caller can read this one request, and do nothing else. */
  issueWatchToken(requestId: string, options?: WatchTokenOptions): Promise<Token>;
  /** Sends a signal to a workflow's request. With `tx`, it is sent only if that transaction commits. */
  readonly sendSignal: SendSignal<SignalOptions & { tx?: OuterTransaction | undefined }>;
  readonly guard: Guard;
  /** Issues a one-time `request_id`, which is valid for 600 s and only in the given scope. */
  issueToken(options?: { scope?: string | undefined }): Promise<Token>;
  /** Starts taking requests from the queue and the sweeper. */
  work(options?: WorkOptions): Promise<Worker>;
  /** Starts the HTTP API. */
  serve(options?: ServeOptions): Promise<Server>;
  /** Starts the admin port: the dashboard, its operations, metrics and health. */
  serveAdmin(options?: ServeAdminOptions): Promise<Server>;
  /** The connection is ready if Postgres answers and its schema fits this release. */
  health(): Promise<Health>;
  /** Stops the servers and the worker, then closes the connections that `connect` opened. */
  close(): Promise<void>;
}
