import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import type pg from 'pg';
import { bundleCli } from '../support/bundle.js';
import { Broker } from '../support/kafka/broker.js';
import { Kafka } from '../support/kafka/kafka.js';
import { temporaryFolder } from '../support/leftovers.js';
import { freePort } from '../support/ports.js';
import { openPool, Postgres } from '../support/postgres.js';
import { V8_FLAGS } from '../support/programs.js';
import { FaultProxy } from '../support/proxy.js';
import { Redis } from '../support/redis.js';
import { type Freeze, keyOf, type Report } from './checker/evidence.js';
import { ACCOUNTS, OPENING_BALANCE, SCOPES } from './load.js';
import { Member, type Product, runCli } from './member.js';
import { Provider } from './provider.js';
import { installProduct, type Patch } from './subject/product.js';

export const LEASE_MS = 2000;
/** The BullMQ queue, the Kafka topic and its group. */
export const QUEUE = 'onceward-chaos';
export const PARTITIONS = 4;
export const KAFKA_WORKERS = ['worker-kafka-1', 'worker-kafka-2'];
export const WORKERS = ['worker-bullmq-1', 'worker-bullmq-2', ...KAFKA_WORKERS];
export const APIS = ['api-bullmq', 'api-kafka'];
/** These have an `onTransaction`. The others go without, since it keeps scopes from sharing a transaction. */
const NAMING_TENANTS = ['worker-bullmq-2', 'api-kafka'];
const PARKED = /"request_id":"([^"]+)","scope":"([^"]+)".*"msg":"request parked"/;

const TABLES = `
  create table accounts (scope text, id int, status text, balance int, version int, primary key (scope, id));
  create table effects (scope text, id text, step text, account int, amount int, balance int, version int,
    tenant text default current_setting('app.tenant', true));
  create table marks (scope text, id text, name text, saw text, "atMs" float8);
  create table ticks ("forMs" float8, "atMs" float8);
  insert into accounts select scope, id, 'open', ${OPENING_BALANCE}, 0
  from unnest('{${SCOPES}}'::text[]) scope, generate_series(0, ${ACCOUNTS - 1}) id;
  analyze accounts`;

/** The servers and processes of one campaign, all its own and all on loopback. */
export class Stage {
  postgres!: Postgres;
  redis!: Redis;
  broker!: Broker;
  provider!: Provider;
  /** The campaign's own connections, which pass no proxy. */
  pool!: pg.Pool;
  kafka!: Kafka;
  /** A port of ours that refuses everything, for Redis to be the replica of. */
  deadEnd!: FaultProxy;
  /** Where the processes run, and keep their notes. */
  folder!: string;
  readonly freezes: Freeze[] = [];
  readonly everParked = new Set<string>();
  readonly members = new Map<string, Member>();
  readonly #endings: (() => unknown)[] = [];

  constructor(
    private readonly report: Report,
    private readonly logFile: string | undefined,
    private readonly fsync = false,
  ) {}

  async open(patches: Patch[], bundled = false): Promise<void> {
    const folder = temporaryFolder('chaos');
    this.#endings.push(folder.remove);
    this.folder = folder.path;
    installProduct(folder.path, patches);
    const shipped = { folder: folder.path, main: 'dist/esm/cli/main.js', app: join(folder.path, 'app.js') };
    const product = {
      ...shipped,
      ...(bundled && (await bundleCli(shipped.app, join(folder.path, 'bundle'), folder.path))),
    };
    this.provider = this.own(await Provider.start());
    const env = {
      ...(bundled && V8_FLAGS),
      PROVIDER_URL: this.provider.url,
      ONCEWARD_LEASE_MS: String(LEASE_MS),
      ONCEWARD_DRAIN_MS: '2000',
      ONCEWARD_API_KEYS: SCOPES.map((scope) => `${scope}:key-${scope}`).join(),
    };
    const opened = await Promise.allSettled([this.#openKafka(), this.#openStores(product, env)]);
    for (const each of opened) if (each.status === 'rejected') throw each.reason;

    for (const name of [...WORKERS, ...APIS]) {
      const wires = {
        postgres: this.own(await FaultProxy.start(this.postgres.url)),
        redis: this.own(await FaultProxy.start(this.redis.url)),
      };
      const own = {
        KAFKA_BROKERS: this.broker.addresses.plain,
        ONCEWARD_TRANSPORT: name.includes('kafka') ? 'kafka' : 'bullmq',
        ONCEWARD_ADMIN_PORT: String(await freePort()),
        ONCEWARD_PREPARE: String(name.endsWith('-2')),
        NAMES_TENANT: String(NAMING_TENANTS.includes(name)),
        PORT: String(await freePort()),
      };
      const verb = APIS.includes(name) ? 'serve' : 'work';
      const { log, report } = this;
      this.members.set(
        name,
        this.own(new Member({ name, verb, product, env: { ...env, ...own }, wires, log, report })),
      );
    }
    await Promise.all([...this.members.values()].map((member) => member.start()));
  }

  member(name: string | undefined): Member {
    const member = this.members.get(name ?? '');
    if (!member) throw new Error(`There is no process named ${name}.`);
    return member;
  }

  readonly log = (lines: string[]): void => {
    for (const line of lines) {
      const [, id, scope] = PARKED.exec(line) ?? [];
      if (id && scope) this.everParked.add(keyOf({ scope, id }));
    }
    if (this.logFile && lines.length > 0) appendFileSync(this.logFile, `${lines.join('\n')}\n`);
  };

  own<Owned extends { close(): unknown }>(owned: Owned): Owned {
    this.#endings.push(() => owned.close());
    return owned;
  }

  async close(): Promise<void> {
    for (const ending of this.#endings.splice(0).reverse()) await (async () => ending())().catch(console.error);
  }

  async #openKafka(): Promise<void> {
    this.broker = this.own(await Broker.start());
    this.kafka = this.own(new Kafka(this.broker.addresses));
    await this.kafka.createTopic(QUEUE, PARTITIONS);
    await this.kafka.createTopic('events', PARTITIONS);
  }

  async #openStores(product: Product, env: Record<string, string>): Promise<void> {
    this.redis = this.own(await Redis.start());
    this.deadEnd = this.own(await FaultProxy.start(this.redis.url));
    this.deadEnd.refuse();
    // Frequent checkpoints keep recovery from a crash short.
    this.postgres = this.own(await Postgres.start({ durable: this.fsync, settings: { checkpoint_timeout: '30s' } }));
    this.pool = openPool(`${this.postgres.url}?application_name=campaign`);
    this.#endings.push(() => this.pool.end());
    await this.pool.query(TABLES);
    const migration = runCli(product, 'migrate', { ...env, DATABASE_URL: this.postgres.url });
    if ((await migration.exited()) !== 0) throw new Error(migration.describe());
  }
}
