import { integer, pgTable, text } from 'drizzle-orm/pg-core';
import { defineApp, defineCommand, defineMachine, defineSchedule, defineTransition } from 'onceward';
import { z } from 'zod';
import { expect, test, until, untilEqual } from '../../support/index.js';

const YEARLY = '0 0 1 1 *';
const commandWith = (input, name = 'note') =>
  defineCommand({
    name,
    input,
    hide: ['secret'],
    retry: { attempts: 1 },
    async handle({ client, scope, input, scheduledFor }) {
      if (input === 'fail') throw new Error('It fails.');
      await client.query('insert into ticks values ($1, $2, $3)', [scope, JSON.stringify(input), scheduledFor]);
    },
  });
const note = commandWith(z.unknown());

async function open(world, options = {}) {
  await world.sql('create table if not exists ticks (scope text, input text, scheduled_for timestamptz)');
  return world.connect(defineApp({ name: 'ticks', commands: [note], ...options }), { redis: null });
}

/** Leaves yearly schedules as they would be if no worker had run for their last `ticks` ticks. */
const makeOverdue = (world, ticks = 1) =>
  world.sql(
    `update onceward.schedules set (next_at, due_at) = (select at, at from (
       select (date_trunc('year', now() at time zone 'UTC') - ($1 - 1) * interval '1 year') at time zone 'UTC' as at) first)`,
    [ticks],
  );
const yearly = (scope, more = {}) => ({ name: 'yearly', scope, cron: YEARLY, command: note, input: 1, ...more });
const only = async (once, scope = '') => (await once.schedules.list({ scope })).items[0];

test('two workers fire each tick once, past broken schedules, a failed commit and a full backlog', async ({
  world,
}) => {
  const other = commandWith(z.unknown(), 'other');
  const writer = await open(world, { commands: [note, other] });
  const scopes = Array.from({ length: 30 }, (_, index) => `t${index}`);
  await writer.schedules.put(yearly('broken', { input: 'text' }));
  await writer.schedules.put(yearly('elsewhere', { command: other }));
  await writer.schedules.put(yearly('all', { missed: 'all' }));
  await writer.schedules.put(yearly('skip', { missed: 'skip' }));
  for (const scope of scopes) await writer.schedules.put(yearly(scope));
  await makeOverdue(world, 3);
  // The first batch loses its connection after it has recorded its ticks, as it moves the schedules on.
  await world.sql(`
    create sequence moves;
    create function die() returns trigger language plpgsql as $$ begin
      if nextval('moves') = 10 then perform pg_terminate_backend(pg_backend_pid()), pg_sleep(5); end if;
      return new;
    end $$;
    create trigger die before update on onceward.schedules for each row execute function die()`);

  const strict = { commands: [commandWith(z.number())], maxBacklog: 1 };
  const workers = [await open(world, strict), await open(world, strict)];
  await Promise.all(workers.map((once) => once.work()));
  await untilEqual(() => world.count('ticks'), 33);
  expect(world.logs.map(({ msg }) => msg)).toContain('cannot fire schedules; trying again');
  expect(await world.count('onceward.keys')).toBe(33);
  expect(await world.count(`(select distinct scope, scheduled_for from ticks) each`)).toBe(33);
  expect(await world.count(`ticks where scope = 'all'`)).toBe(3);
  expect(await only(writer, 'skip')).toMatchObject({ lastTick: null, problem: null });
  expect((await only(writer, 'elsewhere')).problem).toBe('No live worker has the command other.');
  expect((await only(writer, 'broken')).problem).toContain('input: ');
  const metrics = await writer.admin.metrics();
  expect(metrics).toContain('onceward_schedules{app="ticks"} 34');
  expect(metrics).toContain('onceward_schedules_broken{app="ticks"} 1');
  expect(metrics).not.toContain('schedule="yearly"');

  // Mending a schedule keeps the tick that it owes, and putting one again fires nothing twice.
  await workers[0].schedules.put(yearly('t0', { input: 2 }));
  await workers[0].schedules.put(yearly('broken'));
  await untilEqual(async () => (await only(writer, 'broken')).lastTick?.status, 'succeeded');
  expect(await world.count('onceward.keys')).toBe(34);

  const first = await writer.schedules.list({ limit: 20 });
  const rest = await writer.schedules.list({ limit: 20, cursor: first.next });
  expect(new Set([...first.items, ...rest.items].map(({ scope }) => scope)).size).toBe(34);
  expect(rest.next).toBeUndefined();
});

test('a definition stays in force until its last worker has gone, and a removed one stops', async ({ world }) => {
  const release = (input) => open(world, { schedules: [defineSchedule(yearly('', { input }))] });
  const [old, next, none] = [await release('old'), await release('next'), await open(world)];
  const reported = (count) => untilEqual(() => world.count('onceward.workers where not stopped'), count);
  const oldWorker = await old.work();
  await reported(1);
  const nextWorker = await next.work();
  await makeOverdue(world, 1);
  await until(() => world.count('ticks'));
  expect(await only(none)).toMatchObject({ input: 'old', origin: 'defined' });
  expect(await old.admin.metrics()).toMatch(/last_tick_timestamp_seconds\{schedule="yearly",app="ticks"\} \d{10}\n/);
  await expect(none.schedules.put(yearly(''))).rejects.toThrow("defined in the app's code");
  await expect(none.schedules.remove('yearly')).rejects.toThrow("defined in the app's code");

  // The new release finds the same tick due, which has its id already, and then one that is new to both.
  await Promise.all([oldWorker.stop(), nextWorker.stop()]);
  await makeOverdue(world, 1);
  const again = await next.work();
  await until(async () => (await only(none)).nextTickAt > new Date());
  await reported(1);
  const straggler = await old.work();
  await next.admin.schedules.fire('yearly');
  const inputs = async () =>
    (await world.sql('select input from ticks order by scheduled_for')).map((row) => row.input);
  await untilEqual(inputs, ['"old"', '"next"']);

  await Promise.all([again.stop(), straggler.stop()]);
  await makeOverdue(world, 1);
  await world.sql(`update onceward.workers set seen_at = now() - interval '2 hours'`);
  await none.work();
  await reported(1);
  expect((await only(none)).problem).toBe('No live worker defines it.');
  await world.sql(`update onceward.workers set started_at = now() - interval '2 hours'`);
  await (await open(world)).work();
  await untilEqual(() => world.count('onceward.schedules'), 0);
  expect(await world.count('onceward.keys')).toBe(2);
});

test('put, remove and fire, as an app and an operator use them', async ({ world }) => {
  const lamps = pgTable('lamps', { id: text().primaryKey(), state: text().notNull(), version: integer().notNull() });
  await world.sql(
    `create table lamps (id text primary key, state text, version int); insert into lamps values ('a', 'off', 0)`,
  );
  const machine = defineMachine({
    name: 'lamp',
    table: lamps,
    id: lamps.id,
    state: lamps.state,
    version: lamps.version,
    transitions: { light: { from: ['off'], to: 'on' } },
  });
  const light = defineTransition({
    name: 'light',
    machine,
    event: 'light',
    input: z.null(),
    id: () => 'a',
    decide: ({ scheduledFor }) => scheduledFor,
  });
  const slowSchema = commandWith(
    z.number().refine(async (value) => value > 0),
    'checked',
  );
  const once = await open(world, { commands: [note, light, slowSchema] });
  const { schedules, admin } = once;
  await expect(schedules.put(yearly('', { command: 'nope' }))).rejects.toMatchObject({ code: 'UNKNOWN_COMMAND' });
  await expect(schedules.put(yearly('', { cron: '0 0 31 4 *' }))).rejects.toThrow(/yearly .* never fires/);
  const refused = yearly('', { command: slowSchema, input: -1 });
  await expect(schedules.put(refused)).rejects.toThrow(/yearly is not valid. input: /);
  const starting = await open(world, { commands: [slowSchema], schedules: [defineSchedule(refused)] });
  await expect(starting.work()).rejects.toThrow(/yearly is not valid. input: /);

  const tx = await world.session();
  await tx.query('begin');
  await schedules.put(yearly('undone'), { tx });
  await tx.query('rollback');
  expect(await schedules.remove('yearly', { scope: 'undone' })).toBe(false);

  const before = await schedules.put(yearly('a', { input: { secret: 's' } }));
  expect((await admin.schedules.list()).items[0].input).toEqual({ secret: '[hidden]' });
  const changed = await schedules.put(yearly('a', { timeZone: 'Asia/Kolkata', overlap: 'skip', input: 'fail' }));
  expect(changed.nextTickAt.toISOString()).toContain('12-31T18:30');
  expect(before.nextTickAt.toISOString()).toContain('01-01T00:00');

  const both = await Promise.allSettled([1, 2].map(() => admin.schedules.fire('yearly', { scope: 'a', actor: 'ann' })));
  expect(both.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
  const { requestId } = (await only(once, 'a')).lastTick;
  await expect(once.submit(note, 1, { requestId })).rejects.toMatchObject({ code: 'IDEMPOTENCY_KEY_INVALID' });
  await once.work();
  await untilEqual(async () => (await only(once, 'a')).lastTick.status, 'parked');
  expect(JSON.stringify(await admin.history(requestId, { scope: 'a' }))).toMatch(/"event":"fired".*"actor":"ann"/);

  // The parked tick does not stop the next, which comes by the real clock.
  await schedules.put(yearly('a', { cron: '* * * * * *', overlap: 'skip' }));
  await schedules.put(yearly('lamp', { command: light, input: null }));
  const tick = await admin.schedules.fire('yearly', { scope: 'lamp' });
  const { result } = await once.lookup(tick.requestId, { scope: 'lamp', waitMs: 10_000 });
  expect(JSON.stringify(result)).toContain((await only(once, 'lamp')).lastTick.scheduledFor.toISOString());
  await until(() => world.count(`ticks where scope = 'a'`));
  expect(await schedules.remove('yearly', { scope: 'a' })).toBe(true);
  await expect(admin.schedules.fire('yearly', { scope: 'a' })).rejects.toThrow('no schedule named yearly');
});
