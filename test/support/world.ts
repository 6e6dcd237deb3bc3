import { cpSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { App, ConnectOptions, Once } from 'onceward';
import type pg from 'pg';
import { Child, type ChildOptions } from './child.js';
import { Cli, type LogLine } from './cli.js';
import { EMBEDDED } from './embedded.js';
import { Broker } from './kafka/broker.js';
import { lackingKafka } from './kafka/jars.js';
import type { Kafka } from './kafka/kafka.js';
import { quickestParent, temporaryFolder } from './leftovers.js';
import { createDatabase, openPool, Postgres, type PostgresOptions } from './postgres.js';
import { Producer } from './producer.js';
import { ROOT, V8_FLAGS } from './programs.js';
import { FaultProxy } from './proxy.js';
import { Redis } from './redis.js';
import type { Shared } from './shared.js';
import { ADOPT_SCHEMA } from './template.js';
import { until } from './until.js';

type Env = ChildOptions['env'];
type Verb = 'dev' | 'migrate' | 'serve' | 'work';

interface Run {
  skip(reason: string): void;
  shared: Shared;
}

/** One test's database, Redis, processes and connections. `close` ends them all. */
export class World {
  databaseUrl = '';
  redis!: Redis;
  /** The pool under `sql`. Use `session` to hold a transaction open. */
  pool!: pg.Pool;
  /** What every `once` from `connect` has logged. */
  readonly logs: LogLine[] = [];
  readonly #folder = temporaryFolder('world');
  readonly #endings: (() => unknown)[] = [() => this.#folder.remove()];
  readonly #processes: { describe(): string }[] = [];
  #kafka: Promise<Kafka> | undefined;
  #adopted: Promise<unknown> | undefined;

  constructor(private readonly testRun?: Run) {}

  async open(postgresUrl: string): Promise<void> {
    const database = await createDatabase(postgresUrl);
    this.onClose(database.drop);
    this.#useDatabase(database.url);
    this.redis = this.#own(await Redis.start());
  }

  get redisUrl(): string {
    return this.redis.url;
  }

  /** An empty folder, and the working directory of every process. */
  get folder(): string {
    return this.#folder.path;
  }

  /** Moves this world to a Postgres that the test may crash, stop and start. Call it first. */
  async ownPostgres(options?: PostgresOptions): Promise<Postgres> {
    const postgres = this.#own(await Postgres.start(options));
    this.#processes.push(postgres);
    this.#useDatabase(postgres.url);
    return postgres;
  }

  /** A topic name of this test's own on the run's shared broker, and a raw client. Skips the test without Kafka. */
  kafka(): Promise<Kafka> {
    this.#needKafka();
    if (!this.testRun) throw new Error('Only a test run has a shared broker.');
    this.#kafka ??= this.testRun.shared.brokerAddresses().then((addresses) => this.#useBroker(addresses));
    return this.#kafka;
  }

  /** Moves `kafka` to a broker that the test may crash, stop and start. Call it first. */
  async ownKafka(): Promise<Broker> {
    this.#needKafka();
    const broker = this.#own(await Broker.start());
    this.#processes.push(broker);
    this.#kafka = this.#useBroker(broker.addresses);
    return broker;
  }

  async sql<Row extends pg.QueryResultRow>(text: string, params?: unknown[]): Promise<Row[]> {
    // Several statements in one text give several results.
    return [await this.pool.query<Row>(text, params)].flat().at(-1)?.rows ?? [];
  }

  /** Counts the rows of a FROM clause, such as `effects where request_id = $1`. */
  async count(from: string, params?: unknown[]): Promise<number> {
    return Number((await this.sql(`select count(*) from ${from}`, params))[0]?.count);
  }

  /** A connection of the test's own. */
  async session(): Promise<pg.PoolClient> {
    const pool = openPool(this.databaseUrl);
    const client = await pool.connect();
    this.onClose(() => client.release(true));
    return client;
  }

  /** Connects the app in this process, and migrates. */
  async connect(app: App, options: ConnectOptions = {}): Promise<Once> {
    const { connect } = await import('onceward');
    const at = (level: string) => (fields: object, msg: string) => void this.logs.push({ level, msg, ...fields });
    const logger = { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
    const embedded = options.database === EMBEDDED && { database: { dataDir: await this.#copyEmbeddedFolder() } };
    if (!options.database) this.#adopted ??= this.pool.query(ADOPT_SCHEMA);
    await this.#adopted;
    const once = this.#own(
      await connect(app, { database: this.databaseUrl, redis: this.redisUrl, logger, ...options, ...embedded }),
    );
    await once.migrate();
    return once;
  }

  /** As `launch`, and waits until it is ready. */
  async spawn(verb: Verb, app: string | URL, env?: Env): Promise<Cli> {
    return (await this.launch(verb, app, env)).ready();
  }

  /**
   * Starts the CLI on an app module (a URL, or a path from the repository's root). An app in the repository runs from
   * a bundle, which starts much sooner. Other apps, and `dev`, run as shipped.
   */
  async launch(verb: Verb, app: string | URL, env?: Env): Promise<Cli> {
    const path = app instanceof URL ? fileURLToPath(app) : resolve(ROOT, app);
    if (!this.testRun || verb === 'dev' || !path.startsWith(ROOT)) return this.cli([verb, path], env);
    const bundle = await this.testRun.shared.bundle(path);
    return this.#watch(new Cli([verb, bundle.app], this.#childOptions(env), bundle.main));
  }

  /** Starts the CLI as it is shipped, with any arguments, and does not wait. `undefined` unsets a variable. */
  cli(args: string[], env?: Env): Cli {
    return this.#watch(new Cli(args, this.#childOptions(env)));
  }

  /** Starts any other program, with the CLI's environment. */
  run(program: string, args: string[], env?: Env): Child {
    return this.#watch(new Child(program, args, this.#childOptions(env)));
  }

  producer(appName: string): Producer {
    return this.#own(new Producer(this.redisUrl, `onceward-${appName}`));
  }

  async proxy(targetUrl: string): Promise<FaultProxy> {
    return this.#own(await FaultProxy.start(targetUrl));
  }

  /** Endings run in reverse order. */
  onClose(ending: () => unknown): void {
    this.#endings.push(ending);
  }

  /** What the processes and connections said last. */
  describe(): string {
    const logged = this.logs.filter(({ level }) => level !== 'debug').slice(-40);
    const own = logged.length > 0 ? ['--- this process', ...logged.map((line) => JSON.stringify(line))] : [];
    return [...this.#processes.map((each) => each.describe()), ...own].join('\n');
  }

  /** Runs every ending, even after one that throws or hangs. */
  async close(): Promise<void> {
    const failures: unknown[] = [];
    for (const ending of this.#endings.splice(0).reverse()) {
      const ended = (async () => ending())().catch((error) => failures.push(error));
      await until(() => ended.then(() => true), { what: `the clean-up ${ending}` }).catch((late) =>
        failures.push(late),
      );
    }
    if (failures.length > 0) throw new AggregateError(failures, `The clean-up failed: ${failures.join('; ')}`);
  }

  async #copyEmbeddedFolder(): Promise<string> {
    if (!this.testRun) throw new Error('Only a test run has a data folder to copy.');
    const folder = temporaryFolder('embedded', undefined, quickestParent());
    this.onClose(folder.remove);
    cpSync(await this.testRun.shared.embeddedFolder(), folder.path, { recursive: true });
    return folder.path;
  }

  #needKafka(): void {
    const lack = lackingKafka();
    if (lack) this.testRun?.skip(lack);
  }

  async #useBroker(addresses: Broker['addresses']): Promise<Kafka> {
    const { Kafka } = await import('./kafka/kafka.js');
    return this.#own(new Kafka(addresses));
  }

  #useDatabase(url: string): void {
    const pool = openPool(url);
    this.onClose(() => pool.end());
    this.databaseUrl = url;
    this.pool = pool;
  }

  #childOptions(env: Env): ChildOptions {
    return {
      cwd: this.folder,
      env: {
        ...V8_FLAGS,
        DATABASE_URL: this.databaseUrl,
        REDIS_URL: this.redisUrl,
        PORT: '0',
        LOG_FORMAT: 'json',
        ...env,
      },
    };
  }

  #own<Owned extends { close(): Promise<void> }>(owned: Owned): Owned {
    this.onClose(() => owned.close());
    return owned;
  }

  #watch<Process extends Child>(child: Process): Process {
    this.#processes.push(child);
    this.onClose(() => child.kill());
    return child;
  }
}
