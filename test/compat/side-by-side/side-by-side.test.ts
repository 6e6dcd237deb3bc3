import { beforeAll, vi } from 'vitest';
import { indexMigration, indexState, migrator, pauseIndexBuilds, schemaWith } from '../../adapters/postgres/schemas.js';
import { expect, test, until, untilEqual } from '../../support/index.js';
import { temporaryFolder } from '../../support/leftovers.js';
import { bundleBuilds } from './builds.js';
import { Deployment } from './deployment.js';
import { STATES } from './states.js';

const BOTH = ['released', 'current'];
const WAITS_LONG = `status = 'queued' and ready_at > now() + interval '1 hour'`;
const states = Object.entries(STATES);
const eventually = (check) => vi.waitFor(check, { timeout: 30_000, interval: 100 });

const builds = {};
beforeAll(async () => {
  const folder = temporaryFolder('side-by-side');
  Object.assign(builds, await bundleBuilds(folder.path));
  return () => folder.remove();
});

/** An object with `pick`'s value for each state that has one. */
function byState(pick) {
  return Object.fromEntries(states.map(([id, state]) => [id, pick(state)]).filter(([, value]) => value));
}

async function records(api) {
  return Object.fromEntries(await Promise.all(states.map(async ([id]) => [id, await api.lookup(id)])));
}

async function expectStored(deployment, api, wanted = byState((state) => state.stored)) {
  const waiting = await deployment.world.sql(`select request_id from onceward.pending where ${WAITS_LONG}`);
  for (const [id, stored] of Object.entries(wanted)) {
    const waitsLong = waiting.some((row) => row.request_id === id);
    expect({ ...(await api.lookup(id)), waitsLong }, id).toMatchObject(stored);
  }
  expect(await deployment.effects()).toEqual(byState((state) => state.before));
}

/** Leaves a request in every state, a message in quarantine and undelivered events. Gives the API, still running. */
async function storeEveryState(deployment, build) {
  const { world } = deployment;
  const [api, worker] = await Promise.all([
    deployment.serve(build),
    deployment.work(build, { OLD_SCHEMA: 'true', ONCEWARD_LEASE_MS: '3000' }),
  ]);
  const store = async ([id, { fault, send, next }]) => {
    if (fault) await world.sql('insert into faults values ($1, $2, $3)', [id, ...fault]);
    await send(api, id);
    await next?.(api, id);
  };
  for (const entry of states.filter(([, state]) => !state.withoutWorker)) await store(entry);
  await world.producer('beside').send({ request_id: 'quarantined', command: 'write', input: { entity: 1 } });
  const withWorker = byState((state) => !state.withoutWorker && state.stored);
  await eventually(() => expectStored(deployment, api, withWorker));
  await untilEqual(() => world.count('onceward.quarantine'), 1);
  await until(() => world.count('onceward.outbox where attempts > 0'));

  await worker.kill();
  for (const entry of states.filter(([, state]) => state.withoutWorker)) await store(entry);
  await untilEqual(() => world.count(`onceward.pending where status = 'running' and ready_at > now()`), 0);
  await world.sql('delete from faults');
  return api;
}

// Where both workers run, either may take a stored request. So each build also has to finish all of them alone.
test.for([
  { first: 'released', second: 'current', workers: ['current'] },
  { first: 'released', second: 'current', workers: BOTH },
  { first: 'current', second: 'released', workers: ['released'] },
])('what the $first build stored takes effect once under the workers $workers', async (roles, { world }) => {
  const deployment = await Deployment.open(world, builds);
  await deployment.migrate(roles.first);
  const firstApi = await storeEveryState(deployment, roles.first);
  await deployment.migrate(roles.second);
  const secondApi = await deployment.serve(roles.second);
  await expectStored(deployment, secondApi);
  const stored = await records(firstApi);
  expect(await records(secondApi)).toEqual(stored);

  deployment.takesEvents = true;
  await world.sql(`update onceward.pending set ready_at = now(), due_at = now() where ${WAITS_LONG}`);
  await Promise.all(roles.workers.map((build) => deployment.work(build)));
  for (const [id, { repair }] of states) await repair?.(secondApi, id);
  const sendDuplicates = () =>
    Promise.all(states.flatMap(([id, { send }]) => [send(firstApi, id), send(secondApi, id)]));
  await sendDuplicates();
  const { items } = await secondApi.admin('quarantine.list');
  expect(items).toMatchObject([{ requestId: 'quarantined' }]);
  const envelope = { request_id: 'quarantined', command: 'write', input: {} };
  await secondApi.admin('quarantine.admit', items[0].id, { envelope });

  await untilEqual(() => world.sql('select request_id, status, last_error from onceward.pending'), []);
  await sendDuplicates();
  const final = await records(secondApi);
  expect(final).toMatchObject(byState((state) => ({ status: 'succeeded', ...state.final })));
  expect(await records(firstApi)).toEqual(final);
  for (const [id, record] of Object.entries(stored)) if (record.final) expect(final[id]).toEqual(record);
  const effects = await deployment.effects();
  expect(effects).toEqual({ ...byState((state) => state.after), quarantined: ['write'] });
  const [lastOfLine] = await world.sql(
    `select request_id from effects where request_id in ('parked-in-doubt', 'behind-parked') order by number desc`,
  );
  expect(lastOfLine.request_id).toBe('behind-parked');

  // An event may be delivered twice, but then under one id.
  await untilEqual(() => world.count('onceward.outbox'), 0);
  const delivered = new Map(deployment.events.map((event) => [event.id, event.request_id]));
  const emitters = Object.keys(effects).filter((id) => effects[id].includes('write'));
  expect([...delivered.values()].sort()).toEqual(emitters.sort());
});

test('duplicates that race through both APIs to both workers take effect once, in order', async ({ world }) => {
  const deployment = await Deployment.open(world, builds);
  deployment.takesEvents = true;
  await deployment.migrate('released');
  await deployment.migrate('current');
  const [apis] = await Promise.all([
    Promise.all(BOTH.map((build) => deployment.serve(build))),
    ...BOTH.map((build) => deployment.work(build)),
  ]);
  const steps = { write: ['write'], count: ['count'], checkout: ['reserve', 'charge', 'confirm'] };
  const expected = {};
  const inLine = [];
  const race = async (id, send) => {
    const [answer, ...others] = await Promise.all([...apis, ...apis].map(send));
    for (const other of others) expect(other, id).toEqual(answer);
    return answer;
  };
  const raceCommand = async (command, id) => {
    expected[id] = steps[command];
    expect(await race(id, (api) => api.send(command, id, {}, 30))).toMatchObject({ status: 'succeeded' });
  };
  const raceGuard = async (requestId, transaction) => {
    expected[requestId] = ['guard'];
    expect(await race(requestId, (api) => api.post('/guard', { requestId, transaction }))).toHaveProperty('by');
  };
  const fillLine = async (round) => {
    for (const [index, command] of ['checkout', 'write', 'write', 'checkout'].entries()) {
      const id = `line-${round}-${index}`;
      expected[id] = steps[command];
      inLine.push(...steps[command].map(() => id));
      await apis[index % 2].send(command, id, { entity: 'shared' });
    }
  };
  const stepsOfOneBuild = () =>
    world.sql(`select step from effects where step <> 'guard' group by step having count(distinct build) < 2`);

  // Which worker takes a request is left to chance, so the rounds go on until each has run every kind of step.
  for (let round = 0; round < 5 || (round < 50 && (await stepsOfOneBuild()).length > 0); round++) {
    await Promise.all([
      ...Object.keys(steps).flatMap((command) => [0, 1].map((n) => raceCommand(command, `${command}-${round}-${n}`))),
      raceGuard(`guard-${round}`),
      raceGuard(`guard-in-transaction-${round}`, true),
      fillLine(round),
    ]);
  }
  await untilEqual(() => world.count('onceward.pending'), 0);
  expect(await stepsOfOneBuild()).toEqual([]);
  expect(await deployment.effects()).toEqual(expected);
  const line = await world.sql(`select request_id from effects where request_id like 'line-%' order by number`);
  expect(line.map((row) => row.request_id)).toEqual(inLine);
  const counted = Object.keys(expected).filter((id) => id.startsWith('count-')).length;
  expect(await world.sql('select count from counters')).toEqual([{ count: counted }]);
});

test('a released API and worker under load keep working while the current build migrates', async ({ world }) => {
  const deployment = await Deployment.open(world, builds);
  deployment.takesEvents = true;
  await deployment.migrate('released');
  const [api] = await Promise.all([deployment.serve('released'), deployment.work('released')]);
  const steps = { write: ['write'], count: ['count'], checkout: ['reserve', 'charge', 'confirm'], guard: ['guard'] };
  const expected = {};
  let migrating: Promise<void> | undefined;
  let migrated = false;
  // Postgres keeps a statement's plan from its sixth use, so the migration starts once there are plans for it to outdate.
  const keepSending = async (command) => {
    for (let round = 0, roundsAfter = 0; roundsAfter < 5 && round < 5000; round++) {
      if (migrated) roundsAfter++;
      if (round === 8) migrating ??= deployment.migrate('current').finally(() => (migrated = true));
      const requestId = `${command}-${round}`;
      expected[requestId] = steps[command];
      if (command === 'guard') expect(await api.post('/guard', { requestId })).toEqual({ by: 'released' });
      else expect(await api.send(command, requestId, {}, 30)).toMatchObject({ status: 'succeeded' });
    }
  };
  await Promise.all(Object.keys(steps).map(keepSending));
  await migrating;
  expect(await world.count('onceward.signals')).toBe(0);
  expect(await deployment.effects()).toEqual(expected);
});

test('waits, throttles, supersedes and pauses take effect only once no released worker is live', async ({ world }) => {
  const deployment = await Deployment.open(world, builds);
  await deployment.migrate('released');
  await deployment.migrate('current');
  const [releasedApi, api, releasedWorker] = await Promise.all([
    ...BOTH.map((build) => deployment.serve(build)),
    deployment.work('released', { WITHOUT_WAIT: 'true' }),
  ]);
  await world.sql(`insert into faults values ('half-done', 'reserve', 'throw')`);
  await releasedApi.send('wait-later', 'half-done', 'time');
  await until(() => world.count(`onceward.pending where ${WAITS_LONG}`));
  await world.sql('delete from faults');
  await until(() => world.count('onceward.workers'));

  const worker = await deployment.work('current');
  const kinds = ['time', 'signal', 'children'];
  const runNow = (ids) =>
    world.sql(
      `update onceward.pending set ready_at = now(), due_at = now() where status = 'queued' and request_id = any($1)`,
      [ids],
    );
  for (const kind of kinds) await api.send('wait', kind, kind);
  // Each is held back at least twice. The app allows no early retry, so a failure would stop it at the first.
  await until(async () => {
    await world.sql(`update onceward.pending set ready_at = now(), due_at = now()
      where command = 'wait' and status = 'queued' and attempts = 0`);
    return (await world.sql('select from runs group by request_id having count(*) > 1')).length === kinds.length;
  });
  for (const kind of kinds) {
    const held = { status: 'queued', attempts: 0, lastError: expect.stringContaining('"pause" is held back') };
    await eventually(async () => expect(await api.admin('history', kind)).toMatchObject(held));
  }
  // The hold is noted once for each request, and no wait or child has been recorded.
  expect(await world.count(`onceward.history where detail like '%held back%'`)).toBe(kinds.length);
  expect(await world.count(`onceward.steps where name = 'pause'`)).toBe(0);
  expect(await world.count('onceward.keys')).toBe(4);

  const [{ name }] = await world.sql('select name from onceward.workers where format = 1');
  await expect(api.admin('pause', { command: 'write' })).rejects.toThrow(`The worker ${name} runs an older release`);
  for (const requestId of ['stale', 'latest']) await api.post('/delay', { requestId, command: 'latest' });
  await api.send('limited', 'limited');
  await worker.waitForLine(new RegExp(`"worker":"${name}".*supersedes is held back`));
  await worker.waitForLine(new RegExp(`"worker":"${name}".*throttled work is held back`));
  for (const id of ['stale', 'latest', 'limited']) expect(await api.lookup(id)).toMatchObject({ status: 'queued' });
  expect(await world.count('onceward.pauses')).toBe(0);

  expect(await releasedWorker.terminate()).toBe(0);
  await eventually(async () => expect(await releasedApi.lookup('stale')).toMatchObject({ status: 'cancelled' }));
  expect(await api.admin('pause', { command: 'count' })).toMatchObject({ outcome: 'paused' });
  await runNow(['half-done']);
  const ids = [...kinds, 'half-done'];
  await untilEqual(() => world.count(`onceward.pending where suspended_on = 'pause'`), ids.length);
  for (const kind of kinds) {
    const { suspended, ...record } = await api.lookup(kind);
    expect({ suspended, ...record }).toMatchObject({ status: 'queued', attempts: 0, suspended: { for: kind } });
    expect(await releasedApi.lookup(kind)).toEqual(record);
    expect(await releasedApi.send('wait', kind, kind)).toEqual(record);
    expect(await api.lookup(kind)).toEqual({ suspended, ...record });
  }

  await api.post('/signal', { requestId: 'signal' });
  await world.sql(`update onceward.steps set wake_at = now() where kind = 'sleep'`);
  await runNow(['time', 'half-done', 'children-child', 'latest']);
  await untilEqual(() => world.count('onceward.pending'), 0);
  const effects = Object.fromEntries(ids.map((id) => [id, ['reserve', 'confirm']]));
  expect(await deployment.effects()).toEqual({
    ...effects,
    'children-child': ['write'],
    latest: ['write'],
    limited: ['write'],
  });
  for (const id of ids) {
    const runs = await world.sql('select now from runs where request_id = $1', [id]);
    const { result } = await releasedApi.lookup(id);
    expect(runs.length).toBeGreaterThan(1);
    for (const { now } of runs) expect(now.toISOString(), id).toBe(result.now);
  }
});

test("the current build does not start on the released build's database until it has migrated", async ({ world }) => {
  const deployment = await Deployment.open(world, builds);
  await deployment.migrate('released');
  const worker = deployment.start('current', 'work');
  expect(await worker.exited()).toBe(1);
  expect(worker.output).toContain('Run "onceward migrate APP"');
});

test('a released migrate that starts during a concurrent index build does not deadlock with it', async ({ world }) => {
  const deployment = await Deployment.open(world, builds);
  await deployment.migrate('released');
  await deployment.migrate('current');
  const pause = await pauseIndexBuilds(world);
  const current = migrator(world, schemaWith(indexMigration));
  const building = current.migrate();
  await pause.reached();

  await deployment.migrate('released');
  expect(await indexState(world)).toMatchObject({ valid: false });

  // A released migrate that has to wait for another one holds a snapshot meanwhile, and the build waits for that.
  const other = await world.session();
  await other.query('begin; select pg_advisory_xact_lock(8029464472961577572)');
  const released = deployment.start('released', 'migrate');
  const here = 'datname = current_database()';
  await until(() => world.count(`pg_stat_activity where ${here} and wait_event = 'advisory'`));
  await pause.end();
  await until(() => world.count(`pg_stat_progress_create_index where ${here} and phase = 'waiting for old snapshots'`));
  await other.query('commit');

  expect(await released.exited()).toBe(0);
  await building;
  expect(await indexState(world)).toMatchObject({ valid: true });
  // The migrator would outlive a deadlock by trying again, which it logs.
  expect(current.waits).toEqual([]);
  await deployment.work('released');
});
