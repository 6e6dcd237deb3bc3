import { cpuMicros, postgresCpuMicros } from '../harness/cpu.js';
import { countRoundTrips } from '../harness/round-trips.js';
import { RATE, type Trial } from '../harness/suite.js';
import { Books } from './books.js';
import type { Contestant } from './contestant.js';
import type { Load } from './workload.js';

export const COSTS = [
  'Node CPU µs',
  'Postgres CPU µs',
  'Postgres round trips',
  'Redis round trips',
  'WAL bytes',
] as const;

export interface ThroughputOptions extends Pick<Trial, 'needs'> {
  load?: Load;
  warmUpSeconds?: number;
}

/** The debit workload: its rate, and what each command cost. */
export function throughput(contestant: Contestant, { load, needs, warmUpSeconds }: ThroughputOptions = {}): Trial {
  return {
    needs,
    async run(stage) {
      const books = await Books.open(stage, load);
      const databaseUrl = stage.distantUrl ?? stage.databaseUrl;
      const [postgresTrips, redisTrips] = [countRoundTrips(databaseUrl), countRoundTrips(stage.redisUrl)];
      const backend: number = (await books.sql.query('select pg_backend_pid() as pid')).rows[0].pid;
      const spent = async (): Promise<number[]> => [
        ...[cpuMicros(process.pid), postgresCpuMicros(backend)],
        ...[postgresTrips(), redisTrips(), await books.walBytes()],
      ];
      const running = await contestant({ ...stage, databaseUrl });
      const debits = books.issue(await books.warmUp(running.submit, warmUpSeconds));
      const before = await spent();
      const rate = await books.time(running.submit, debits);
      const each = (await spent()).map((total, index) => [
        COSTS[index],
        (total - Number(before[index])) / debits.length,
      ]);
      await running.close();
      await books.close();
      return { [RATE]: rate, ...Object.fromEntries(each) };
    },
  };
}
