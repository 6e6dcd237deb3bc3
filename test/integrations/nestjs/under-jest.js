import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { openInKit } from 'onceward/nestjs';
import { startKit } from 'onceward/testing';
import { AppModule } from './main.js';
import { OrderCommands, Prices, TABLES } from './shop.js';

let kit;
let nest;
let commands;

async function open(where) {
  const opened = await openInKit(nest, where);
  await opened.sql(TABLES);
  return opened;
}

beforeAll(async () => {
  kit = await startKit();
  const compiled = await Test.createTestingModule({ imports: [AppModule] })
    .overrideProvider(Prices)
    .useValue({ of: () => 7 })
    .compile();
  nest = compiled.createNestApplication({ logger: false });
  commands = nest.get(OrderCommands);
  await openInKit(nest, kit);
  await nest.listen(0, '127.0.0.1');
}, 60_000);

afterAll(async () => {
  await nest.close();
  await kit.close();
});

test('routes use the kit', async () => {
  const { sql } = await open(kit);
  const headers = { 'content-type': 'application/json', 'x-user': 'ann', 'idempotency-key': 'k' };
  const post = async (route) =>
    (await fetch(`${await nest.getUrl()}/${route}`, { method: 'POST', headers, body: '{"sku":"tea"}' })).text();
  for (const _try of [1, 2]) expect([await post('orders'), await post('notes')]).toEqual(['{"price":7}', '']);
  expect(await sql('select what from effects order by 1')).toEqual([{ what: 'note' }, { what: 'tea' }]);
}, 60_000);

test('advance wakes a workflow', async () => {
  const { once, advance, sql } = await open(kit);
  await once.submit(commands.remind, { sku: 'tea' }, { requestId: 'r' });
  await advance(80_000_000);
  expect(await sql('select * from effects')).toEqual([]);
  await advance(7_000_000);
  expect(await sql('select * from effects')).toEqual([{ what: 'reminded of 7' }]);
}, 60_000);

test('crashTest crashes a handler', async () => {
  const { runs } = await kit.crashTest(async (context) => {
    const { sql } = await open(context);
    expect((await context.send(commands.place, { sku: 'tea' })).result).toEqual({ price: 7 });
    expect(await sql('select * from effects')).toHaveLength(1);
  });
  expect(runs.length).toBeGreaterThan(2);
}, 60_000);
