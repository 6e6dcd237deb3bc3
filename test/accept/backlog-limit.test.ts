import { defineCommand, defineThrottle } from 'onceward';
import { z } from 'zod';
import { openBank } from '../support/bank.js';
import { expect, test, untilEqual } from '../support/index.js';

const throttle = defineThrottle({ name: 'rare', rate: { count: 1, perMs: 60_000 } });
const plain = defineCommand({ name: 'plain', input: z.null(), handle() {} });
const limited = defineCommand({ name: 'limited', input: z.null(), throttle, handle() {} });

test('what is asleep, paused or throttled leaves maxBacklog to others, and fills only its own scope', async ({
  world,
}) => {
  let sent = 0;
  // A new connection has no count yet, and so reads one.
  const open = async (limits) =>
    (await openBank(world, [plain, limited], { redis: null }, { throttles: [throttle], ...limits })).once;
  const accepted = async (once, count, options, command = plain) => {
    const sending = Array.from({ length: count }, () =>
      once.submit(command, null, { requestId: `r${sent++}`, ...options }),
    );
    const answers = await Promise.allSettled(sending);
    for (const { reason } of answers) if (reason) expect(reason.code).toBe('UNAVAILABLE');
    return answers.filter(({ value }) => value).length;
  };
  const worker = await open({});
  const working = await worker.work();
  await accepted(worker, 7, { scope: 'throttled' }, limited);
  await untilEqual(() => world.count('onceward.pending where throttled_by is not null'), 6);
  await working.stop();
  for (const scope of ['', 'b']) await worker.admin.pause({ scope });
  await worker.admin.pause({ command: 'plain', scope: 'b' });

  const whole = await open({ maxBacklog: 5 });
  expect(await accepted(whole, 8, { scope: 'asleep', runAt: new Date(Date.now() + 60_000) })).toBe(8);
  for (const scope of ['', 'b']) expect(await accepted(whole, 8, { scope })).toBe(8);
  for (const scope of ['a', 'b ', 'c']) expect(await accepted(whole, 1, { scope })).toBe(1);
  expect(await accepted(await open({ maxBacklog: 5 }), 4, { scope: 'c' })).toBe(2);

  const each = await open({ maxBacklogPerScope: 7 });
  const room = {};
  for (const scope of ['asleep', 'b', 'throttled', 'c']) room[scope] = await accepted(each, 9, { scope });
  expect(room).toEqual({ asleep: 7, b: 0, throttled: 1, c: 4 });
  await expect(each.submit(plain, null, { requestId: 'more', scope: 'b' })).rejects.toThrow('requests of this scope');
  expect(await each.submit(limited, null, { requestId: 'r0', scope: 'throttled' })).toMatchObject({ replayed: true });

  await world.sql(`insert into onceward.pending
      (seq, line, place, ready_at, due_at, fence, entity_known, delayed, app, scope, request_id, command, input)
    select -n, n, 1, now(), now(), gen_random_uuid(), true, false, 'bank', 'b', n, 'plain', 'null'
    from generate_series(1, 3000) n`);
  const [{ name }] = await world.sql(`select proname as name from pg_proc where proname like 'count_ready_%'`);
  const session = await world.session();
  await session.query('begin');
  const { rows } = await session.query(`select onceward.${name}('bank', 1000) as count`);
  expect(rows).toEqual([{ count: 17 }]);
  const read = await session.query(`select sum(pg_stat_get_xact_tuples_returned(oid))::int as entries from pg_class
    where relnamespace = 'onceward'::regnamespace and relname like 'pending%'`);
  expect(read.rows[0].entries).toBeGreaterThanOrEqual(17);
  expect(read.rows[0].entries).toBeLessThan(100);
});
