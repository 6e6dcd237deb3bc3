import { readFileSync } from 'node:fs';
import { openReceiver, secret } from '../events/receiver.js';
import { expect, test, until } from '../support/index.js';
import { dump, restore } from './database.js';
import { formatTwoApp, waiter } from './format-2/app.js';

const DUMP = readFileSync(new URL('format-2/dump.sql', import.meta.url), 'utf8');
const scope = 'acme';

async function reopen(world, sql = DUMP) {
  restore(world.databaseUrl, sql);
  const receiver = await openReceiver(world);
  const once = await world.connect(formatTwoApp({ url: receiver.url, secret }));
  return { once, get: (requestId: string, waitMs = 0) => once.lookup(requestId, { scope, waitMs }) };
}

test('a database of format 2 opens whole', async ({ world }) => {
  const { once, get } = await reopen(world);
  expect(await get('asleep')).toMatchObject({ suspended: { for: 'time' }, progress: { stage: 'waiting' } });
  expect(await get('listening')).toMatchObject({ suspended: { for: 'signal' } });
  expect(await get('parent')).toMatchObject({ suspended: { for: 'children', children: { total: 2, finished: 1 } } });
  expect(await get('done')).toMatchObject({ status: 'succeeded', result: 'go 1', progress: { stage: 'waiting' } });
  expect(await get('superseded')).toMatchObject({ status: 'cancelled' });
  expect(await get('redriven')).toMatchObject({ status: 'queued' });
  expect(await get('throttled')).toMatchObject({ status: 'queued' });
  expect(await once.sendSignal(waiter, 'go', 2, { requestId: 'signalled', scope, signalId: 'first' })).toMatchObject({
    replayed: true,
  });
  expect((await once.admin.pauses.list()).items).toMatchObject([
    { command: 'note', scope: 'paused', actor: 'operator' },
  ]);
  expect((await once.schedules.list({ scope })).items).toMatchObject([{ name: 'put', timeZone: 'Europe/Berlin' }]);
  const ticks = (await once.admin.list({ command: 'note' })).items.filter(({ result }) => result === 'tick');
  expect(ticks).toHaveLength(1);
});

test('its waiting work finishes, each step once', async ({ world }) => {
  const { once, get } = await reopen(world);
  // Its sleep is moved to the present.
  await world.sql(`update onceward.steps set wake_at = now() where kind = 'sleep';
    update onceward.pending set ready_at = now(), due_at = now() where request_id = 'asleep'`);
  await once.work();
  await once.sendSignal(waiter, 'go', 4, { requestId: 'listening', scope });
  await once.reschedule('late-child', { scope, runAt: new Date() });
  await once.submit(waiter, 'signal', { requestId: 'not-yet-sent', scope });
  await once.admin.resume({ command: 'note', scope: 'paused' });
  const ending = (id: string) => until(async () => (await get(id, 1000))?.final && get(id));
  const results = { asleep: 'slept', listening: 'go 4', signalled: 'go 2', 'not-yet-sent': 'go 3', parent: 'a b' };
  for (const [id, result] of Object.entries({ ...results, throttled: 'throttled', redriven: 'redriven' })) {
    expect([id, (await ending(id)).result]).toEqual([id, result]);
  }
  expect(await once.lookup('held', { scope: 'paused', waitMs: 20_000 })).toMatchObject({ status: 'succeeded' });
  expect(await ending('being-superseded')).toMatchObject({ status: 'cancelled' });
  expect(await world.sql('select from effects group by request_id, step having count(*) > 1')).toEqual([]);
  expect(await world.count(`effects where request_id like '%superseded'`)).toBe(0);
});

test('migrating it gives the schema of a new database, so no migration was edited', async ({ world }) => {
  // Functions are never dropped, so those of an older build stay.
  const schema = () => dump(world.databaseUrl, '--schema-only', '--table=onceward.*');
  await reopen(world);
  const migrated = schema();
  await world.sql('drop schema onceward cascade');
  await reopen(world, '');
  expect(migrated).toContain('CREATE TABLE onceward.signals');
  expect(schema()).toBe(migrated);
});
