import { defineApp, defineCommand, reject } from 'onceward';
import { z } from 'zod';
import { expect, test } from '../../support/index.js';

const read = defineCommand({
  name: 'read',
  input: z.string().nullable(),
  retry: { attempts: 1 },
  async handle({ client, input }) {
    // A careless handler, which turns every error into a final answer.
    const { rows } = await client.query('select * from things where id = $1', [1]).catch(() => {
      throw reject('NO_THING', 'There is no such thing.');
    });
    const prepared = await client.query(`select from pg_prepared_statements where statement like '%from things%'`);
    if (input) await client.query(input);
    return { columns: Object.keys(rows[0]), prepared: prepared.rowCount };
  },
});

async function open(world, prepare) {
  await world.sql('create table things as select 1 as id');
  const once = await world.connect(defineApp({ name: 'prepared', commands: [read] }), { prepare, poolSize: 3 });
  const run = async (sql = null) => {
    const { result, error, attempts } = await once.execute(read, sql, { requestId: crypto.randomUUID() });
    expect({ error, attempts }).toMatchObject({ error: null, attempts: 1 });
    return result;
  };
  await run();
  return run;
}

test("by default, the user's statements are not prepared by name", async ({ world }) => {
  const run = await open(world, undefined);
  await run();
  expect(await run()).toMatchObject({ prepared: 0 });
});

test('a migration that changes the columns of a prepared statement fails no request', async ({ world }) => {
  const run = await open(world, true);
  for (let n = 0; n < 6; n++) expect(await run()).toEqual({ columns: ['id'], prepared: 1 });
  await world.sql('alter table things add name text');
  for (let n = 0; n < 6; n++) expect(await run()).toEqual({ columns: ['id', 'name'], prepared: 1 });
});

test('where prepared statements are lost, as behind a pooler, it stops preparing and says so once', async ({
  world,
}) => {
  const run = await open(world, true);
  for (let n = 0; n < 8; n++) await run('deallocate all');
  expect(await run()).toMatchObject({ prepared: 0 });
  expect(world.logs.filter(({ msg }) => msg === 'statements are no longer prepared by name')).toHaveLength(1);
});
