// What more workers give, and how soon a dead one's requests run elsewhere.
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { until } from '../../test/support/until.js';
import { connectWaiter, type Fleet, TABLES, WAITER } from '../contestants/fleet.js';
import { machineMs } from '../contestants/throttled.js';
import { postgresCpuMicros } from '../harness/cpu.js';
import { type Helper, startHelper } from '../harness/helper.js';
import { sendAll } from '../harness/pace.js';
import { RATE, rateRatio, type Suite, type Trial } from '../harness/suite.js';

const WARM_UP_MS = 4000;
const TIMED_MS = 6000;
const CPU = 'Postgres CPU µs';
const TAKEOVER = 'Takeover, ms';

interface Started {
  workers: { helper: Helper<'fleet'>; pid: number }[];
  /** Gives the first row. */
  ask(text: string, values?: unknown[]): Promise<Record<string, number>>;
  submit(count: number): Promise<unknown>;
  /** Throws if a request has taken effect twice. */
  close(): Promise<void>;
}

async function startFleet(fleet: Fleet, size: number, notesStarts: boolean): Promise<Started> {
  const observer = new pg.Client(fleet.databaseUrl);
  await observer.connect();
  await observer.query(TABLES);
  const once = await connectWaiter(fleet);
  const workers = await Promise.all(
    Array.from({ length: size }, async () => {
      const helper = startHelper('fleet');
      return { helper, pid: await helper.call('work', fleet, notesStarts) };
    }),
  );
  const ask: Started['ask'] = async (text, values) => (await observer.query(text, values)).rows[0];
  return {
    workers,
    ask,
    submit: (count) =>
      sendAll(
        Array.from({ length: count }, (_, n) => `r${n}`),
        (requestId) => once.submit(WAITER, null, { requestId }),
      ),
    async close() {
      await Promise.all(workers.map(({ helper }) => helper.call('close').then(helper.end)));
      if (await ask('select from effects group by request_id having count(*) > 1')) throw new Error('One was doubled.');
      await Promise.all([once.close(), observer.end()]);
    },
  };
}

function working(size: number): Trial {
  return {
    async run(stage) {
      const { ask, submit, close } = await startFleet(stage, size, false);
      await submit(Math.ceil(1000 * size * stage.scale));
      await sleep(WARM_UP_MS * stage.scale);
      const read = async (): Promise<number[]> => {
        const { done, wal, pid } = await ask(`select count(*)::int as done, pg_backend_pid() as pid,
          (pg_current_wal_insert_lsn() - '0/0')::float8 as wal from effects`);
        return [done as number, wal as number, postgresCpuMicros(pid as number), performance.now()];
      };
      const before = await read();
      await sleep(TIMED_MS * stage.scale);
      const [done = 0, wal = 0, cpu = 0, ms = 0] = (await read()).map((value, at) => value - (before[at] as number));
      await close();
      return { [RATE]: (1000 * done) / ms, [CPU]: cpu / done, 'WAL bytes': wal / done };
    },
  };
}

export const workers: Suite = {
  name: 'workers',
  contestants: { '1': working(1), '2': working(2), '4': working(4), '8': working(8) },
  targets: [rateRatio('8', '1', 6.5), { of: ['8', CPU], over: ['1', CPU] }],
};

// The runs that the victim had begun and not committed, each with the time at which another worker began it.
const ORPHANS = `
  select count(*)::int as count, count(again)::int as resumed, max(again) as last from (
    select (select min(at) from starts other where other.request_id = own.request_id and other.pid <> $1) as again
    from starts own
    where pid = $1 and not exists (select from effects where request_id = own.request_id and pid = $1)) orphans`;

function killing(backlog: number, withoutRedis = false): Trial {
  return {
    async run(stage) {
      const { workers, ask, submit, close } = await startFleet({ ...stage, withoutRedis }, 2, true);
      await submit(backlog);
      await sleep(backlog > 1000 ? WARM_UP_MS : 500);
      const { helper, pid } = workers.pop() as Started['workers'][number];
      const killedAt = machineMs();
      await helper.kill();
      const { count, last } = await until(async () => {
        const orphans = await ask(ORPHANS, [pid]);
        return orphans.count === orphans.resumed && orphans;
      });
      if (!count) throw new Error('The worker was running nothing when it was killed.');
      await close();
      return { [TAKEOVER]: (last as number) - killedAt };
    },
  };
}

export const takeover: Suite = {
  name: 'takeover',
  contestants: { light: killing(80), backlog: killing(20_000), 'backlog-no-redis': killing(20_000, true) },
  targets: ['light', 'backlog', 'backlog-no-redis'].map((name) => ({ of: [name, TAKEOVER], atMost: 2000 })),
};
