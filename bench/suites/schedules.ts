// One schedule for each of many tenants, all due in the same minute, on two workers.
import { setTimeout as sleep } from 'node:timers/promises';
import { openPool } from '../../test/support/postgres.js';
import { until } from '../../test/support/until.js';
import { CREATE_TICKS, connectTicking, noteTick } from '../contestants/ticking.js';
import { type Helper, startHelper } from '../harness/helper.js';
import { rateOf, secondsSince } from '../harness/pace.js';
import type { Figures, Stage, Suite } from '../harness/suite.js';

const SCHEDULES = 100_000;
const IDLE_MS = 20_000;
const DAY_MS = 86_400_000;
const [NONE, ONE, ALL] = ['no schedule', 'one', 'all'].map((how) => `Idle round trips/s, ${how}`) as [
  string,
  string,
  string,
];

async function idleRate(worker: Helper<'ticking'>, scale: number): Promise<number> {
  const [before, startedAt] = [await worker.call('roundTrips'), performance.now()];
  await sleep(IDLE_MS * Math.max(scale, 0.25));
  return ((await worker.call('roundTrips')) - before) / secondsSince(startedAt);
}

async function fireAll(stage: Stage): Promise<Figures> {
  const count = Math.ceil(SCHEDULES * stage.scale);
  const sql = openPool(stage.databaseUrl, 1);
  const number = async (text: string): Promise<number> => Number((await sql.query(`select (${text}) as n`)).rows[0].n);
  await sql.query(CREATE_TICKS);
  const once = await connectTicking(stage);
  const [first, second] = [startHelper('ticking'), startHelper('ticking')];
  const figures: Figures = { Schedules: count };

  // A worker's start is over after this pause, and so is its longest wait before it sees a first schedule.
  const startUp = (): Promise<void> => sleep(5000);
  await first.call('work', stage);
  await startUp();
  figures[NONE] = await idleRate(first, stage.scale);
  const halfDayOn = new Date(Date.now() + DAY_MS / 2);
  const cron = `${halfDayOn.getUTCMinutes()} ${halfDayOn.getUTCHours()} * * *`;
  const put = (scope: string): Promise<unknown> =>
    once.schedules.put({ name: 'nightly', scope, cron, command: noteTick, input: null });
  await put('t0');
  await startUp();
  figures[ONE] = await idleRate(first, stage.scale);
  figures['Puts/s'] = await rateOf(
    Array.from({ length: count }, (_, index) => `t${index}`),
    put,
  );
  figures[ALL] = await idleRate(first, stage.scale);

  // Nobody knows beforehand how long the puts take, so their common tick is brought forward afterwards.
  await second.call('work', stage);
  await sql.query(`update onceward.schedules set next_at = date_trunc('second', now()), due_at = now()`);
  const startedAt = performance.now();
  // The pause keeps these counts from taking the workers' CPU.
  const untilTrue = (condition: string): Promise<unknown> =>
    until(() => sleep(250).then(() => number(`select (${condition})::int`)), { what: condition, timeoutMs: 800_000 });
  await untilTrue(`(select count(*) from onceward.keys) >= ${count}`);
  figures['All recorded, s'] = secondsSince(startedAt);
  await untilTrue('not exists (select from onceward.pending)');
  figures['All run, s'] = secondsSince(startedAt);

  for (const worker of [first, second]) await worker.call('close').then(worker.end);
  const ran = await number('select count(*) from ticks');
  const tenants = await number('select count(distinct scope) from ticks where scheduled_for is not null');
  const stillDue = await number('select count(*) from onceward.schedules where due_at <= now()');
  if (ran !== count || tenants !== count || stillDue > 0) {
    throw new Error(`Of ${count} schedules, ${tenants} ran ${ran} ticks, and ${stillDue} are still due.`);
  }
  await Promise.all([once.close(), sql.end()]);
  return figures;
}

export const schedules: Suite = {
  name: 'schedules',
  contestants: { 'same-minute': { run: fireAll, long: true } },
  targets: [{ of: ['same-minute', ALL], over: ['same-minute', ONE], atMost: 1.1 }],
};
