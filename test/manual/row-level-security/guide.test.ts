import { randomUUID } from 'node:crypto';
import { sql } from 'drizzle-orm';
import { pgTable, text } from 'drizzle-orm/pg-core';
import { defineApp, defineCommand, defineTransition, defineWorkflow } from 'onceward';
import { z } from 'zod';
import { expect, test, until } from '../../support/index.js';
import { snippetsOf, textOf } from '../pages.js';
import { charge, issue, statement } from './commands.js';
import { onTransaction } from './hook.js';
import { cardsOf } from './own-transaction.js';

const PAGE = 'docs/row-level-security.md';
const retry = { attempts: 1 };
const rowsOf = async (client, query) => (await client.query(query)).rows;

const inHandler = defineCommand({
  name: 'in-handler',
  input: z.string(),
  retry,
  handle: ({ input, client }) => rowsOf(client, input),
});
const inStep = defineWorkflow({
  name: 'in-step',
  input: z.string(),
  retry,
  handle: ({ input, step }) => step.transaction('sql', ({ client }) => rowsOf(client, input)),
});
const forge = defineTransition({
  name: 'forge',
  input: z.object({ card: z.string(), tenant: z.string() }),
  machine: charge.machine,
  event: 'charge',
  id: (input) => input.card,
  retry,
  decide: ({ input, insert }) =>
    insert(pgTable('charges', { tenant: text('tenant'), card: text('card'), amount: text('amount') }), {
      ...input,
      amount: '99',
    }),
});
const commands = [issue, charge, statement, inHandler, inStep, forge];

/** A role that owns its tables, and is no superuser. */
async function ownerUrl(world) {
  const url = new URL(world.databaseUrl);
  url.username = `owner_${randomUUID().slice(0, 8)}`;
  await world.sql(`create role ${url.username} login createrole;
    grant create on database "${url.pathname.slice(1)}" to ${url.username};
    grant create on schema public to ${url.username}`);
  world.onClose(() => world.sql(`drop owned by ${url.username} cascade; drop role if exists app_tenant`));
  return url.href;
}

test('the guide shows the code that is tested', () => {
  const files = ['hook', 'commands', 'own-transaction'];
  expect(snippetsOf(PAGE, 'ts')).toEqual(files.map((name) => textOf(`test/manual/row-level-security/${name}.ts`)));
});

test.for(['Postgres', 'PGlite'])(
  'on %s, a tenant neither reads nor writes the rows of another',
  async (on, { world }) => {
    const database = on === 'Postgres' ? await ownerUrl(world) : {};
    const once = await world.connect(defineApp({ name: 'cards', commands, onTransaction }), { database, redis: null });
    await once.db.execute(sql.raw(snippetsOf(PAGE, 'sql')[0]));
    const run = (scope, command, input, requestId = randomUUID()) => once.execute(command, input, { scope, requestId });
    const errorOf = async (scope, requestId) => (await once.admin.history(requestId, { scope })).request.lastError;
    for (const scope of ['a', 'b'])
      for (const n of [1, 2]) await run(scope, issue, { id: `${scope}${n}`, balance: 10 });

    // These all wait before a worker starts, and so form one batch, which the forged rows split.
    const batch = [
      ['a', charge, { card: 'a1', amount: 1 }, 'succeeded'],
      ['b', charge, { card: 'b1', amount: 2 }, 'succeeded'],
      ['a', charge, { card: 'b1', amount: 5 }, 'rejected'],
      ['b', forge, { card: 'b2', tenant: 'a' }, 'parked'],
      ['', charge, { card: 'a1', amount: 5 }, 'rejected'],
      ['a', forge, { card: 'a2', tenant: 'b' }, 'parked'],
      ['b', charge, { card: 'a2', amount: 5 }, 'rejected'],
      ['a', charge, { card: 'a1', amount: 3 }, 'succeeded'],
    ] as const;
    for (const [n, [scope, command, input]] of batch.entries()) {
      await once.submit(command, input, { scope, requestId: `${n}` });
    }
    await once.work();
    for (const [n, [scope, , , status]] of batch.entries()) {
      await until(async () => (await once.lookup(`${n}`, { scope })).status === status, { what: `${n} ${status}` });
      if (status === 'parked') expect(await errorOf(scope, `${n}`)).toContain('row-level security');
    }
    expect((await run('a', statement, null)).result).toEqual([1, 3].map((amount) => ({ card: 'a1', amount })));
    expect((await run('b', statement, null)).result).toEqual([{ card: 'b1', amount: 2 }]);

    const balances = 'select id, balance from cards order by id';
    const ofB = [
      { id: 'b1', balance: 8 },
      { id: 'b2', balance: 10 },
    ];
    for (const command of [inHandler, inStep]) {
      expect((await run('a', command, `update cards set balance = 0 where id = 'b1' returning id`)).result).toEqual([]);
      expect((await run('b', command, balances)).result).toEqual(ofB);
      expect((await run('', command, balances)).result).toEqual([]);
      for (const [scope, write] of [
        ['a', `insert into charges values ('b', 'b1', 1)`],
        ['a', `update cards set tenant = 'b'`],
        ['', `insert into charges values ('', 'b1', 1)`],
        ['a', 'select from onceward.keys'],
      ]) {
        const requestId = randomUUID();
        expect(await run(scope, command, write, requestId)).toMatchObject({ status: 'parked' });
        expect(await errorOf(scope, requestId)).toContain('42501');
      }
    }
    const guard = { scope: 'b', requestId: 'guard', transaction: true } as const;
    expect(await once.guard(guard, ({ client }) => rowsOf(client, balances))).toEqual(ofB);

    // `once.db` has no tenant. The owner is bound by `force`, and PGlite's superuser is not.
    expect((await once.db.execute(sql.raw(balances))).rows).toHaveLength(on === 'Postgres' ? 0 : 4);
    expect((await cardsOf(once.db, 'a')).map(({ id }) => id).sort()).toEqual(['a1', 'a2']);
  },
);
