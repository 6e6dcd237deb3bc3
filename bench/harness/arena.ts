import { join } from 'node:path';
import type { Pool } from 'pg';
import { Child } from '../../test/support/child.js';
import { Broker } from '../../test/support/kafka/broker.js';
import { installKafka, lackingKafka } from '../../test/support/kafka/jars.js';
import { openPool, Postgres } from '../../test/support/postgres.js';
import { Redis } from '../../test/support/redis.js';
import { BENCH } from './install.js';
import { openSlowLink } from './slow-link.js';
import type { Figures, Stage, Trial } from './suite.js';
import type { Order } from './trial-process.js';

export interface ArenaOptions {
  node: string;
  scale: number;
  /** Has each trial's processes write CPU profiles. */
  cpuProf?: boolean;
  /** Prints each trial's costliest statements. */
  statements?: boolean;
}

const TRIAL_DEADLINE_MS = 900_000;
// Out of the box, Postgres is sized for a far smaller machine.
const SETTINGS = { shared_buffers: '1GB', max_wal_size: '8GB' };
const COSTLIEST = `
  select round(total_exec_time + total_plan_time)::int as ms, round(total_plan_time)::int as planning, calls::int,
    rows::int, left(regexp_replace(query, '\\s+', ' ', 'g'), 110) as statement
  from pg_stat_statements order by 1 desc limit 12`;

/** The throwaway servers. Trials run on them one at a time, each with a new database, Redis and process. */
export class Arena {
  private broker: Broker | undefined;
  private seeding: Promise<unknown> | undefined;

  private constructor(
    private readonly options: ArenaOptions,
    private readonly postgres: Postgres,
    private readonly pool: Pool,
  ) {}

  static async open(options: ArenaOptions): Promise<Arena> {
    const tracking = { shared_preload_libraries: 'pg_stat_statements', 'pg_stat_statements.track_planning': 'on' };
    const settings = { ...SETTINGS, ...(options.statements && tracking) };
    const postgres = await Postgres.start({ durable: true, settings });
    const pool = openPool(postgres.url, 1);
    if (options.statements) await pool.query('create extension pg_stat_statements');
    return new Arena(options, postgres, pool);
  }

  async run(suite: string, contestant: string, { needs }: Trial): Promise<Figures> {
    if (needs === 'seeded') await this.seed();
    const kafkaBroker = needs === 'kafka' ? await this.startBroker() : undefined;
    await this.pool.query(`create database trial ${needs === 'seeded' ? 'template seeded strategy file_copy' : ''}`);
    const link = needs === 'distance' ? await openSlowLink(this.urlOf('trial')) : undefined;
    try {
      if (this.options.statements) await this.pool.query('select pg_stat_statements_reset()');
      const figures = await this.spawn([suite, contestant], 'trial', { kafkaBroker, distantUrl: link?.url });
      if (this.options.statements) console.table((await this.pool.query(COSTLIEST)).rows);
      return figures;
    } finally {
      link?.close();
      await this.pool.query('drop database trial with (force)');
    }
  }

  /** An idle JVM still takes CPU from the suites that follow. */
  async stopBroker(): Promise<void> {
    await this.broker?.close();
    this.broker = undefined;
  }

  async close(): Promise<void> {
    await this.pool.end();
    await Promise.all([this.stopBroker(), this.postgres.close()]);
  }

  private urlOf(database: string): string {
    return new URL(database, this.postgres.url).href;
  }

  private seed(): Promise<unknown> {
    this.seeding ??= this.pool.query('create database seeded').then(() => {
      console.error('Seeding the large tables');
      return this.spawn('seed', 'seeded');
    });
    return this.seeding;
  }

  private async startBroker(): Promise<string> {
    installKafka();
    const lack = lackingKafka();
    if (lack) throw new Error(lack);
    this.broker ??= await Broker.start();
    return this.broker.addresses.plain;
  }

  private async spawn(trial: Order['trial'], database: string, extras: Partial<Stage> = {}): Promise<Figures> {
    const { node, scale, cpuProf } = this.options;
    const redis = await Redis.start({ durable: true });
    const order: Order = { trial, stage: { databaseUrl: this.urlOf(database), redisUrl: redis.url, scale, ...extras } };
    const profiles = join(BENCH, 'profiles', [trial].flat().join('-'));
    const flags = cpuProf && trial !== 'seed' ? ['--cpu-prof', `--cpu-prof-dir=${profiles}`] : [];
    const child = new Child(node, [...flags, join(BENCH, 'dist/trial-process.js'), JSON.stringify(order)]);
    try {
      const exit = await child.exited({ what: 'the trial to end', timeoutMs: TRIAL_DEADLINE_MS * Math.max(scale, 1) });
      const figures = /^figures (.*)$/m.exec(child.output)?.[1];
      if (exit !== 0 || !figures) throw new Error(`The trial ended with ${exit}.`);
      if (flags.length > 0) console.error(`CPU profiles are in ${profiles}`);
      return JSON.parse(figures);
    } finally {
      for (const line of child.lines.filter((line) => !line.startsWith('figures ')).slice(-20)) console.error(line);
      await child.kill();
      await redis.close();
    }
  }
}
