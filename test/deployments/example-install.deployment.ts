import { cpSync } from 'node:fs';
import { basename, join } from 'node:path';
import { snippetsOf } from '../manual/pages.js';
import { Child } from '../support/child.js';
import { expect, ROOT, test, untilEqual, V8_FLAGS } from '../support/index.js';
import { QUICK_NPM, sh } from './rig/project.js';
import { packedTarball } from './rig/tarball.js';

const EXAMPLE = 'examples/nestjs-prisma';
const [INSTALL] = snippetsOf(`${EXAMPLE}/README.md`, 'sh');
const [, RESET] = snippetsOf('docs/prisma-migrations.md', 'sh');

/** Starts the service on a free port, and gives a function that calls it. */
async function serve(world, project, apiKey) {
  const env = { ...V8_FLAGS, DATABASE_URL: world.databaseUrl, PORT: '0', NO_COLOR: '1' };
  const server = new Child(process.execPath, ['dist/src/main.js'], { cwd: project, env });
  world.onClose(() => server.kill());
  const [url] = /http:\S+/.exec(await server.waitForLine(/Listening at/, { timeoutMs: 60_000 }));
  const call = async (method, path, body, key = '') => {
    const headers = { authorization: `Bearer ${apiKey}`, 'content-type': 'application/json', 'idempotency-key': key };
    return (await fetch(`${url}${path}`, { method, headers, body: JSON.stringify(body) })).json();
  };
  return { server, call };
}

test('the NestJS and Prisma example passes its tests, and works on a real Postgres', { timeout: 900_000 }, async ({
  world,
}) => {
  const [tarball, project] = [await packedTarball(), join(world.folder, EXAMPLE)];
  cpSync(tarball, join(world.folder, basename(tarball)));
  const filter = (path) => !/\/(node_modules|dist|generated|package-lock\.json)$/.test(path);
  cpSync(join(ROOT, EXAMPLE), project, { recursive: true, filter });
  // Prisma would otherwise ask its maker for a newer release at each command.
  const settings = { ...QUICK_NPM, ...V8_FLAGS, CHECKPOINT_DISABLE: '1' };
  expect(await sh(project, INSTALL, settings)).toMatch(/pass 5\n. fail 0/);

  const run = (command) => sh(project, command, { ...settings, DATABASE_URL: world.databaseUrl });
  await run('npm run migrate');
  // Onceward's schema is no drift, and the committed migrations are those of schema.prisma.
  expect(await run('npx prisma migrate dev --name unexpected')).toContain('Already in sync');

  const apiKey = await run('node dist/src/add-tenant.js acme');
  const first = await serve(world, project, apiKey);
  const { id: showId } = await first.call('POST', '/shows', { title: 'Hamlet', seats: 10 }, 'show-1');
  const book = ({ call }) => call('POST', `/shows/${showId}/bookings`, { seats: 3 }, 'booking-1');
  const answers = await Promise.all(Array.from({ length: 10 }, () => book(first)));
  await first.call('PUT', '/holds/hold-1', { showId, seats: 2 });
  await untilEqual(async () => 'payBy' in (await first.call('GET', '/holds/hold-1')), true);
  await first.server.kill();

  const second = await serve(world, project, apiKey);
  const replayed = await book(second);
  expect([replayed.status, answers]).toEqual(['CONFIRMED', expect.arrayContaining([replayed])]);
  await second.call('POST', '/holds/hold-1/payment');
  await untilEqual(async () => (await second.call('GET', '/holds/hold-1')).status, 'succeeded');
  expect(await world.sql('select seats, status from "Booking" order by seats')).toEqual([
    { seats: 2, status: 'CONFIRMED' },
    { seats: 3, status: 'CONFIRMED' },
  ]);
  expect(await world.sql('select "seatsLeft" from "Show"')).toEqual([{ seatsLeft: 5 }]);
  await second.server.terminate();

  const [resetPrisma, ...resetOnceward] = RESET.split('\n');
  const rows = async () => [await world.count('"Booking"'), await world.count('onceward.keys')];
  await run(`${resetPrisma} --force`);
  expect(await rows()).toEqual([0, 3]);
  await run(resetOnceward.join('\n'));
  expect(await rows()).toEqual([0, 0]);
});
