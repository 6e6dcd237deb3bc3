import { defineCommand } from 'onceward';
import { z } from 'zod';
import { openBank } from '../support/bank.js';
import { expect, test, untilEqual } from '../support/index.js';

const job = defineCommand({ name: 'job', input: z.null(), handle: () => null });

test('a small backlog is exact beside more paused and throttled requests than are counted', async ({ world }) => {
  const { once } = await openBank(world, [job], { redis: null });
  const { admin } = once;
  const add = (count, scope, { age = '1 min', throttle = 'null', command = 'job' } = {}) =>
    world.sql(`
      with added as (
        insert into onceward.pending (seq, line, place, ready_at, due_at, fence, entity_known, delayed, app, scope, request_id,
          command, input, throttled_by)
        select seq, seq, seq, at, case when ${throttle}::text is null then at end, gen_random_uuid(), true, false, 'bank',
          '${scope}', n, '${command}', rpad('null', 300), ${throttle}
        from (select n, nextval('onceward.arrival') as seq, now() - interval '${age}' + n * interval '1 ms' as at
          from generate_series(1, ${count}) n) made
        returning *)
      insert into onceward.keys (seq, app, request_id, scope, command, fingerprint)
      select seq, app, request_id, scope, command, '' from added where request_id::int <= 3`);
  await admin.pause({ scope: 'b' });
  await add(12_000, 'b', { age: '2 hours' });
  await add(12_000, 'slow', { age: '2 hours', throttle: `'provider'` });
  // These sort just before and just after the paused scope.
  await add(3, 'a');
  await add(2, 'b c');

  const state = await admin.overview();
  expect(state).toMatchObject({ backlog: { count: 5 }, backlogEstimated: false, parked: { unhandled: 0 }, running: 0 });
  expect(state.at - state.backlog.oldestAt).toBeLessThan(300_000);
  for (const { count, estimated } of [state.paused, state.throttled]) {
    expect(estimated).toBe(true);
    expect(Math.abs(count - 12_000)).toBeLessThan(2000);
  }
  expect(state.scopes.slice(2)).toMatchObject([
    { scope: 'a', backlog: 3, estimated: false },
    { scope: 'b c', backlog: 2, estimated: false },
  ]);

  await world.sql(
    `insert into onceward.workers (id, app, name, commands, format) values (gen_random_uuid(), 'bank', 'busy', '{job}', 2)`,
  );
  const waiting = async (id, scope) => (await admin.history(id, { scope })).waiting;
  expect(await waiting('3', 'a')).toEqual({ why: 'ready', workerSeenAt: expect.any(Date), scopeTurn: { ahead: 2 } });
  await admin.pause({ scope: 'b c' });
  expect(await waiting('3', 'a')).toEqual({ why: 'ready', workerSeenAt: expect.any(Date) });
  await world.sql(
    `insert into onceward.workers (id, app, name, commands) values (gen_random_uuid(), 'bank', 'old', '{job}')`,
  );
  expect(await waiting('1', 'slow')).toMatchObject({ why: 'throttled', throttle: 'provider', heldBackBy: 'old' });

  // A request whose command no worker has is parked even while it is throttled, but not while it is paused.
  await world.sql('truncate onceward.pending, onceward.keys');
  await add(1, 'b', { age: '2 hours', command: 'gone' });
  await add(1, 'slow', { age: '2 hours', command: 'gone', throttle: `'provider'` });
  await once.work();
  await untilEqual(async () => (await admin.list({ status: 'parked' })).items.map(({ scope }) => scope), ['slow']);
  expect(await admin.overview()).toMatchObject({
    parked: { unhandled: 1 },
    paused: { count: 1 },
    throttled: { count: 0 },
  });
});
