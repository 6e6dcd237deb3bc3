import { setTimeout as sleep } from 'node:timers/promises';
import { defineApp, defineCommand, defineWorkflow } from 'onceward';
import { z } from 'zod';
import { dueScopesFunction } from '../../src/schedule/scopes-sql.js';
import { expect, test, until, untilEqual } from '../support/index.js';

const numbers = (length: number) => Array.from({ length }, (_, index) => index);
const envelope = (scope: string, input: number) => ({ request_id: `r${input}`, command: 'work', scope, input });

/** A command of 20 ms that notes each start. */
function noting(concurrency = 4) {
  const starts: [scope: string, input: number, running: number][] = [];
  let running = 0;
  const work = defineCommand({
    name: 'work',
    input: z.int(),
    concurrency,
    handle({ scope, input }) {
      starts.push([scope, input, ++running]);
      return sleep(20).then(() => running--);
    },
  });
  return { starts, work, app: defineApp({ name: 'shop', commands: [work] }) };
}

/** Records requests that are due, far faster than `submit` could. */
function seed(world, scope: string, count: number, dueAt = 'now()') {
  return world.sql(`
    insert into onceward.pending (seq, line, place, ready_at, due_at, fence, entity_known, delayed, app, scope, request_id, command, input)
    select seq, seq, seq, ${dueAt}, ${dueAt}, gen_random_uuid(), true, false, 'shop', ${scope}, 'r' || n, 'work', n
    from (select n, nextval('onceward.arrival') as seq from generate_series(1, ${count}) n) numbered`);
}

test.for(['submit', 'raw jobs', 'Kafka', 'Postgres alone'])(
  "a small tenant passes another's backlog that came by %s, which waits in Postgres and keeps its order",
  async (route, { world }) => {
    const { starts, work, app } = noting();
    const kafka = route === 'Kafka' ? await world.kafka() : undefined;
    await kafka?.createTopic();
    const once = await world.connect(app, route === 'Postgres alone' ? { redis: null } : kafka?.options);
    const producer = route === 'raw jobs' ? world.producer('shop') : undefined;
    const send = async (scope: string, inputs: number[]) => {
      const envelopes = inputs.map((input) => envelope(scope, input));
      if (kafka) await kafka.send(envelopes.map((each) => ({ key: 'one', value: JSON.stringify(each) })));
      else if (producer) await producer.send(envelopes);
      else await Promise.all(inputs.map((input) => once.submit(work, input, { requestId: `r${input}`, scope })));
    };
    await once.work();
    await send('large', numbers(3000));
    await send('small', numbers(3));
    await until(() => starts.filter(([scope]) => scope === 'small').length === 3, { timeoutMs: 60_000 });

    // At four slots the backlog is 15 s of work, which the small tenant would have waited for.
    expect(starts.length).toBeLessThan(1500);
    await untilEqual(() => world.count('onceward.keys'), 3003);
    const passed = starts.length;
    await until(() => starts.length > passed + 100);
    const large = starts.filter(([scope]) => scope === 'large').map(([, input]) => input);
    // Messages and batches are admitted side by side, so only the order of recording is promised.
    const recorded = (await world.sql(`select request_id from onceward.keys where scope = 'large' order by seq`)).map(
      ({ request_id }) => Number(request_id.slice(1)),
    );
    // Two batches that are recorded at once may get their numbers and their times in opposite orders.
    const byTime = await world.sql(`
      select request_id from onceward.pending where scope = 'large' order by ready_at, seq limit 100`);
    const earliest = await world.sql(`
      select request_id from onceward.finished
      where scope = 'large' and created_at <= (select min(created_at) from onceward.pending)`);
    const oldest = new Set([
      ...recorded.slice(0, large.length + 100),
      ...[...byTime, ...earliest].map(({ request_id }) => Number(request_id.slice(1))),
    ]);
    expect(large.filter((input) => !oldest.has(input)).length).toBeLessThan(50);
  },
);

test('backlogs that are found in Postgres share the slots equally, and a lone one gets them all', async ({ world }) => {
  const { starts, app } = noting(6);
  const once = await world.connect(app, { redis: null });
  await seed(world, `'first'`, 5000, `now() - interval '1 min'`);
  await seed(world, `''`, 60);
  await seed(world, `'with a space'`, 60);
  await seed(world, `'asleep ' || n`, 1500, `now() + interval '1 day'`);
  await once.work();
  await until(() => starts.length >= 300);

  const shareOf = (scope: string, upTo: number) => starts.slice(0, upTo).filter(([own]) => own === scope).length;
  for (const scope of ['first', '', 'with a space']) expect(shareOf(scope, 120)).toBeGreaterThan(15);
  await until(() => shareOf('', starts.length) + shareOf('with a space', starts.length) === 120);
  const lone = starts.length;
  await until(() => starts.length > lone + 50);
  expect(Math.max(...starts.slice(lone + 6).map(([, , running]) => running))).toBe(6);
});

test('race 23: the work of finding the next scope does not grow with a backlog', async ({ world }) => {
  await world.connect(noting().app, { redis: null });
  const search = `${dueScopesFunction.name}('shop', 'work', 8, null)`;
  const session = await world.session();
  const pagesRead = async () => {
    await session.query(`select * from ${search}`);
    const [{ Plan }] = (await session.query(`explain (analyze, buffers, format json) select * from ${search}`)).rows[0][
      'QUERY PLAN'
    ];
    return Plan['Shared Hit Blocks'] + Plan['Shared Read Blocks'];
  };
  await seed(world, `'large'`, 100, `now() - interval '1 min'`);
  await seed(world, `'small'`, 1);
  const few = await pagesRead();
  // The table is never analysed, as a queue's seldom is.
  await seed(world, `'large'`, 30_000, `now() - interval '1 min'`);
  expect(await pagesRead()).toBeLessThan(few + 20);
  expect(await world.sql(`select scopes from ${search}`)).toEqual([{ scopes: ['large', 'small'] }]);
});

test("a tenant's workflow does not wait for a connection behind all of another's", async ({ world }) => {
  let steps = 0;
  const flow = defineWorkflow({
    name: 'flow',
    input: z.null(),
    handle: ({ step }) => step.transaction('slow', () => sleep(20, ++steps)),
  });
  const once = await world.connect(defineApp({ name: 'shop', commands: [flow] }), { redis: null, poolSize: 5 });
  await once.work();
  await Promise.all(numbers(300).map((index) => once.submit(flow, null, { requestId: `r${index}`, scope: 'large' })));
  await until(async () => steps + (await world.count(`onceward.pending where status = 'running'`)) >= 300);
  const { result } = await once.submit(flow, null, { requestId: 'r', scope: 'small', waitMs: 30_000 });
  expect(result).toBeLessThan(250);
  await once.db.execute(`delete from onceward.pending`);
});
