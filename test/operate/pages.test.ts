import { defineCommand } from 'onceward';
import { z } from 'zod';
import { debit, openBank } from '../support/bank.js';
import { expect, test } from '../support/index.js';

const MIB = 1024 * 1024;

test('a page ends at its bytes, and the next goes on from there', async ({ world }) => {
  const small = defineCommand({ name: 'small', input: z.null(), handle: () => null });
  const { once } = await openBank(world, [small]);
  const scopes = ['a', 'b', 'c', 'd', 'e'];
  for (const scope of scopes) await once.execute(small, null, { requestId: 'r', scope });
  await world.sql(`update onceward.finished set outcome = to_json(repeat(scope, ${3 * MIB}))`);
  await world.sql(
    `insert into onceward.quarantine (app, digest, origin, scope, request_id, code, reason, body, size)
     select 'bank', scope, 'queue', scope, 'r', 'INVALID_INPUT', 'No.', repeat(scope, ${3 * MIB})::bytea, ${3 * MIB}
     from unnest($1::text[]) scope`,
    [scopes],
  );
  const shown = ({ items }) => items.map(({ scope, result, body }) => `${scope} ${(result ?? body).length / MIB}`);
  for (const list of [once.admin.list, once.admin.quarantine.list]) {
    const first = await list({ limit: 1000 });
    const second = await list({ limit: 1000, cursor: first.next });
    expect([shown(first), shown(second), second.next]).toEqual([['e 3', 'd 3', 'c 3'], ['b 3', 'a 3'], undefined]);
  }
  const { requests, quarantined, more } = await once.admin.find('r');
  expect([requests.length, quarantined.length, more]).toEqual([3, 3, { requests: true, quarantined: true }]);
});

test('a search by time finds a request whose number is out of step with its date', async ({ world }) => {
  const { once } = await openBank(world, []);
  const ages = { old: '10 days', between: '9 days 2 h', late: '9 days 23 h', young: '2 days' };
  for (const [requestId, age] of Object.entries(ages)) {
    await once.execute(debit, { walletId: 'w', amount: 1 }, { requestId });
    await world.sql('update onceward.finished set created_at = now() - $1::interval where request_id = $2', [
      age,
      requestId,
    ]);
  }
  const { items } = await once.admin.list({ until: new Date(Date.now() - 9.5 * 86_400_000) });
  expect(items.map(({ requestId }) => requestId)).toEqual(['late', 'old']);
});
