import { countRoundTrips } from '../harness/round-trips.js';
import { RATE, type Trial } from '../harness/suite.js';
import { Books } from './books.js';
import type { Contestant } from './contestant.js';
import type { Load } from './workload.js';

export const COSTS = ['Postgres round trips', 'Redis round trips', 'WAL bytes'] as const;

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
      const spent = async (): Promise<number[]> => [postgresTrips(), redisTrips(), await books.walBytes()];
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
