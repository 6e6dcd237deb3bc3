import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { after, before, test } from 'node:test';
import type { INestApplication } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { openInKit } from 'onceward/nestjs';
import { type Kit, startKit } from 'onceward/testing';
import { AppModule } from '../src/app.module.js';
import { TenantsService } from '../src/auth/tenants.service.js';
import { HOLD_MS, HoldsCommands } from '../src/holds/holds.commands.js';
import { ShowsService } from '../src/shows/shows.service.js';

const MIGRATIONS = readdirSync('prisma/migrations')
  .filter((name) => name !== 'migration_lock.toml')
  .sort()
  .map((name) => readFileSync(`prisma/migrations/${name}/migration.sql`, 'utf8'));

let kit: Kit;
let nest: INestApplication;

before(async () => {
  kit = await startKit();
  const module = await Test.createTestingModule({ imports: [AppModule] }).compile();
  nest = module.createNestApplication();
  await openInKit(nest, kit);
  await nest.listen(0, '127.0.0.1');
});

after(async () => {
  await nest.close();
  await kit.close();
});

/** Empties the kit's database, and gives it Prisma's tables and a tenant whose show has ten seats. */
async function open(from: Pick<Kit, 'open'> = kit) {
  const app = await openInKit(nest, from);
  for (const migration of MIGRATIONS) await app.sql(migration);
  const acme = await signUp('acme');
  const { id: showId } = await nest.get(ShowsService).create('acme', 'Hamlet', 10);
  const seats = async () => {
    const { seatsLeft, bookings } = await nest.get(ShowsService).find('acme', showId);
    return { left: seatsLeft, bookings: bookings.map(({ status }) => status) };
  };
  return { app, acme, showId, seats };
}

/** Gives a function that calls the API as a new tenant. */
async function signUp(tenant: string) {
  const apiKey = await nest.get(TenantsService).create(tenant);
  return async (method: string, path: string, body?: object, key = '') => {
    const headers = { authorization: `Bearer ${apiKey}`, 'content-type': 'application/json', 'idempotency-key': key };
    const response = await fetch(`${await nest.getUrl()}${path}`, { method, headers, body: JSON.stringify(body) });
    return { status: response.status, body: await response.json() };
  };
}

test('a booking that is sent twice takes its seats once', async () => {
  const { acme, showId, seats } = await open();

  const first = await acme('POST', `/shows/${showId}/bookings`, { seats: 3 }, 'b-1');
  const second = await acme('POST', `/shows/${showId}/bookings`, { seats: 3 }, 'b-1');

  assert.equal(first.status, 201);
  assert.deepEqual(second, first);
  assert.deepEqual(await seats(), { left: 7, bookings: ['CONFIRMED'] });
});

test('a route that fails after its writes leaves nothing, and its retry runs', async (t) => {
  const { acme, showId, seats } = await open();
  const shows = nest.get(ShowsService);
  const book = shows.book.bind(shows);
  const bookAndFail: typeof book = (...args) => book(...args).then(() => Promise.reject(new Error('A planned fault.')));
  t.mock.method(shows, 'book', bookAndFail, { times: 1 });

  assert.equal((await acme('POST', `/shows/${showId}/bookings`, { seats: 3 }, 'b-1')).status, 500);
  assert.deepEqual(await seats(), { left: 10, bookings: [] });

  assert.equal((await acme('POST', `/shows/${showId}/bookings`, { seats: 3 }, 'b-1')).status, 201);
  assert.deepEqual(await seats(), { left: 7, bookings: ['CONFIRMED'] });
});

test("a tenant reaches none of another's answers, shows or holds", async () => {
  const { app, acme, showId, seats } = await open();
  const rival = await signUp('rival');
  await acme('POST', `/shows/${showId}/bookings`, { seats: 3 }, 'b-1');
  await acme('PUT', '/holds/h-1', { showId, seats: 1 });

  assert.equal((await rival('POST', `/shows/${showId}/bookings`, { seats: 3 }, 'b-1')).status, 404);
  assert.equal((await rival('POST', '/holds/h-1/payment')).status, 404);
  await rival('PUT', '/holds/h-1', { showId, seats: 1 });
  await app.settle();

  assert.equal((await rival('GET', '/holds/h-1')).body.error.code, 'NO_SUCH_SHOW');
  assert.equal((await fetch(`${await nest.getUrl()}/shows/${showId}`)).status, 401);
  assert.equal((await seats()).left, 6);
});

test('a hold that is not paid for gives its seats back', async () => {
  const { app, acme, showId, seats } = await open();
  assert.equal((await acme('PUT', '/holds/h-1', { showId, seats: 0 })).status, 400);
  await acme('PUT', '/holds/h-1', { showId, seats: 4 });
  await app.settle();
  assert.deepEqual(await seats(), { left: 6, bookings: ['HELD'] });

  await app.advance(HOLD_MS);

  assert.equal((await acme('GET', '/holds/h-1')).body.error.code, 'NOT_PAID');
  assert.deepEqual(await seats(), { left: 10, bookings: ['RELEASED'] });
});

test('a paid hold takes its seats once, wherever the worker dies', async () => {
  const { hold } = nest.get(HoldsCommands);
  await kit.crashTest(async (run) => {
    const { showId, seats } = await open(run);

    await run.send(
      hold,
      { showId, seats: 4 },
      {
        scope: 'acme',
        whileWaiting: ({ once, requestId, scope }) => once.sendSignal(hold, 'paid', null, { requestId, scope }),
      },
    );

    assert.deepEqual(await seats(), { left: 6, bookings: ['CONFIRMED'] });
  });
});
