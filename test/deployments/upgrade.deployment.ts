import { bundleBuilds } from '../compat/side-by-side/builds.js';
import { Deployment } from '../compat/side-by-side/deployment.js';
import { expect, test, until } from '../support/index.js';

const STORED = 2_000_000;
const AT_ONCE = 20_000;
const CALLERS = 8;
const COMMANDS = ['write', 'count', 'count', 'checkout'];
const patiently = { timeoutMs: 120_000 };

/** Records and finishes requests with the release's own SQL functions, as its APIs and workers do in smaller batches. */
const storeFrom = (first: number) => `do $$
  declare
    _numbers int[] := array(select generate_series(${first}, ${first + AT_ONCE - 1}));
    _fence uuid := gen_random_uuid();
    _n int[] := array[${AT_ONCE}];
    _seqs bigint[] := onceward.record_requests('beside', array_fill(''::text, _n),
      array(select 'old-' || n from unnest(_numbers) n), array_fill('write'::text, _n), array_fill('{}'::text, _n),
      array_fill((select fingerprint from onceward.keys where (app, request_id, scope) = ('beside', 'model', '')), _n),
      _numbers::bigint[], '{}', array_fill(true, _n), array_fill(15000::float8, _n), '{}', '{}', '{}', '{}', _fence);
  begin
    perform onceward.finish_requests(_seqs, array_fill(_fence, _n), array_fill('succeeded'::text, _n),
      array_fill('{"by":"released"}'::text, _n), array_fill(1, _n));
  end $$`;

test('a live upgrade from the released commit, with one way back', async ({ world }) => {
  // Postgres logs each wait for a lock that lasts a second.
  const settings = { log_lock_waits: 'on', deadlock_timeout: '1s', shared_buffers: '512MB', max_wal_size: '4GB' };
  const postgres = await world.ownPostgres({ durable: true, settings });
  const deployment = await Deployment.open(world, await bundleBuilds(world.folder));
  deployment.takesEvents = true;
  await deployment.migrate('released');
  const startApi = async (build: string) => {
    const child = deployment.start(build, 'serve');
    return { child, api: await deployment.apiOf(child), open: 0 };
  };
  const apis = [await startApi('released'), await startApi('released')];
  const workers = [await deployment.work('released'), await deployment.work('released')];
  await apis[0].api.send('write', 'model', {}, 20);
  await Promise.all(
    [0, 1].map(async (half) => {
      for (let first = half * AT_ONCE; first < STORED; first += 2 * AT_ONCE) await world.sql(storeFrom(first));
    }),
  );
  await world.sql('checkpoint');

  const answered = new Map<string, string>();
  const slowestMs = new Map<string, number>();
  let [sent, sending, phase] = [0, true, 'before'];
  /** As through a load balancer, which stops giving requests to an API before that is stopped. */
  const ask = async (index: number, command: string, requestId: string) => {
    const target = apis[index];
    target.open++;
    return target.api.send(command, requestId, {}, 30).finally(() => target.open--);
  };
  const calling = Promise.all(
    Array.from({ length: CALLERS }, async () => {
      while (sending) {
        const [n, startedAt, startedIn] = [sent++, performance.now(), phase];
        const command = COMMANDS[n % COMMANDS.length];
        const answers = await Promise.all([0, 1].map((index) => ask(index, command, `new-${n}`)));
        expect(answers[0]).toMatchObject({ status: 'succeeded', attempts: 1, result: answers[1].result });
        for (const each of [startedIn, phase])
          slowestMs.set(each, Math.max(slowestMs.get(each) ?? 0, performance.now() - startedAt));
        answered.set(`new-${n}`, command);
        const old = await ask(n % 2, 'write', `old-${(n * 7919) % STORED}`);
        expect(old).toMatchObject({ status: 'succeeded', result: { by: 'released' } });
      }
    }),
  );
  const during = async (name: string, step: () => Promise<unknown>) => {
    phase = name;
    await Promise.race([calling, step()]);
    const goal = answered.size + 200;
    await Promise.race([calling, until(() => answered.size >= goal, patiently)]);
  };
  const replaceWorkers = async (build: string) => {
    for (const [index, old] of workers.entries()) {
      workers[index] = await deployment.work(build);
      expect(await old.terminate()).toBe(0);
    }
  };
  const replaceApis = async (build: string) => {
    for (const [index, old] of apis.entries()) {
      apis[index] = await startApi(build);
      await until(() => old.open === 0, patiently);
      expect(await old.child.terminate()).toBe(0);
    }
  };

  await during('warming up', async () => {});
  await during('before', async () => {});
  await during('migrating', () => deployment.migrate('current'));
  await during('upgrading', () => replaceWorkers('current').then(() => replaceApis('current')));
  await during('going back', () => replaceApis('released').then(() => replaceWorkers('released')));
  await during('upgrading again', () => replaceWorkers('current').then(() => replaceApis('current')));
  sending = false;
  await calling;

  const steps = { write: ['write'], count: ['count'], checkout: ['reserve', 'charge', 'confirm'] };
  const expected = [...answered].map(([id, command]) => [id, steps[command]]);
  expect(await deployment.effects()).toEqual({ model: ['write'], ...Object.fromEntries(expected) });
  expect(await world.count('onceward.finished')).toBe(STORED + 1 + sent);
  expect(await world.count('(select distinct build from effects) builds')).toBe(2);
  // An index build waits for older transactions, which holds up nobody.
  expect(postgres.log.filter((line) => /still waiting for \w+ on (?!virtual)/.test(line))).toEqual([]);
  const slowest = [...slowestMs].map(([name, ms]) => `${name} ${Math.round(ms)} ms`).join(', ');
  console.log(`${sent} requests took effect once, beside ${STORED} stored. The slowest took: ${slowest}.`);
});
