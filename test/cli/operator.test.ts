import { join } from 'node:path';
import { webhookSink } from 'onceward';
import { openReceiver, secret } from '../events/receiver.js';
import { openAdmin, operate } from '../http/admin/port.js';
import { expect, freePort, ROOT, test, until, untilEqual } from '../support/index.js';

const APP = join(ROOT, 'test/http/admin/app.ts');
const saying = (exit: number, pattern: RegExp) => ({ exit, output: expect.stringMatching(pattern) });

test('from an id alone, an operator sees a call in doubt and resolves it', async ({ world }) => {
  const { once, run, settle } = await openAdmin(world);
  await settle('charge', null, 'pay-1', 'acme');
  await once.submit('charge', null, { requestId: 'pay-2', scope: 'acme' });
  expect(
    await Promise.all([
      run('status', 'pay-1'),
      run('status', 'pay-2'),
      run('status', 'pay-3'),
      run('abandon', 'pay-1', '-m', 'no'),
    ]),
  ).toMatchObject([
    saying(6, /Scope +acme[\s\S]*parked \(in_doubt\)[\s\S]*^pay +in_doubt +1/m),
    saying(5, /behind pay-1 \(charge, parked\)/),
    saying(3, /REQUEST_NOT_FOUND/),
    saying(2, /is in doubt. Resolve it first/),
  ]);
  expect(await run('cancel', 'pay-3', 'pay-2', '-m', 'twice')).toMatchObject(
    saying(3, /^Cancelled pay-2 in scope acme\.$/m),
  );

  const resolve = (value) =>
    operate(world, ['resolve', 'pay-1', '--done', value, '-m', 'seen', '--app', APP], { USER: 'night' });
  expect(await resolve('{"id":"ch_1"}')).toMatchObject(saying(0, /Resolved the call pay of pay-1/));
  expect(await run('status', 'pay-1', '--wait', '30')).toMatchObject(
    saying(0, /Result +\{"id":"ch_1"\}[\s\S]*resolved +cli:night +pay: done "seen"/),
  );
  expect(await run('resolve', 'pay-1', '--done', '2', '-m', 'again')).toMatchObject(saying(2, /Nothing changed/));
});

test('redrive takes all that fit, oldest first, and an id of two scopes must be told apart', async ({ world }) => {
  const { once, run, settle } = await openAdmin(world);
  for (const [id, scope] of [
    ['r1', 'a'],
    ['r2', 'a'],
    ['r1', 'b'],
  ])
    await settle('broken', 'boom', id, scope);
  expect(await run('abandon', 'r1', '-m', 'n')).toMatchObject(saying(2, /--scope: "b", "a"/));
  expect((await run('abandon', 'r1', '--scope', 'b', '-m', 'n', '--json')).values).toMatchObject([
    { scope: 'b', status: 'rejected' },
  ]);
  const [parked, page, old] = await Promise.all([
    run('list', '--status', 'parked', '--since', '1h', '--json'),
    run('list', '--limit', '1'),
    run('list', '--until', '2020-01-01'),
  ]);
  expect(parked.values[0].items.map(({ requestId }) => requestId)).toEqual(['r2', 'r1']);
  expect(page).toMatchObject(saying(0, /^r1 +b +broken +rejected .* ABANDONED\n\n.*--cursor \d+$/m));
  expect(old).toMatchObject(saying(0, /No request matches/));

  const { exit, values } = await run('redrive', '--all', '--command', 'broken', '-m', 'fixed', '--json');
  expect([exit, values.map(({ requestId, scope }) => scope + requestId)]).toEqual([0, ['ar1', 'ar2']]);
  expect((await once.admin.history('r2', { scope: 'a' })).timeline).toContainEqual(
    expect.objectContaining({ event: 'redriven', note: 'fixed' }),
  );
});

test('a request that is kept parked is left out of redrive --all, and a stale revision is refused', async ({
  world,
}) => {
  const { once, run, settle } = await openAdmin(world);
  await settle('charge', null, 'pay');
  await settle('broken', 'boom', 'other');
  const [, seen] = /^Revision +(\S+)$/m.exec((await run('status', 'pay')).output);
  const resolve = (...args) => run('resolve', 'pay', '--step', 'pay', ...args);
  expect(await resolve('--absent', '--no-resume', '--if-revision', seen, '-m', 'do not send')).toMatchObject({
    exit: 0,
  });
  expect(
    await Promise.all([
      resolve('--absent', '--if-revision', seen, '-m', 'send'),
      run('redrive', 'pay', '--if-revision', seen, '-m', 'send'),
      run('redrive', '--all', '-m', 'fixed'),
      run('list', '--kept'),
    ]),
  ).toMatchObject([
    saying(2, /resolved as absent by local \("do not send"\)/),
    saying(2, /has changed since/),
    saying(0, /Left out 1 kept parked.*\nRedrove other.*Redrove 1 of 1\./s),
    saying(0, /ERROR\npay .*parked \(kept\).*Kept parked by local: "do not send"$/m),
  ]);
  expect((await once.admin.history('pay')).steps).toMatchObject([{ state: 'not_sent', sends: 1 }]);

  await once.admin.resolve('pay', { step: 'pay', outcome: { kind: 'done', value: 'usd' }, resume: false });
  const { revision } = await once.admin.history('pay');
  expect(await resolve('--done', '"USD"', '--correct', '--if-revision', revision, '-m', 'typo')).toMatchObject(
    saying(0, /Corrected/),
  );
  expect(await settle('charge', null, 'pay')).toMatchObject({ result: 'USD' });
});

test("users' text cannot steer the terminal, and JSON keeps its value", async ({ world }) => {
  const { run, settle } = await openAdmin(world);
  const hostile = '\x1b[2J\x9b31m\r\nforged\u202e\x07';
  await settle('tick', { of: hostile, n: -1 }, 'r\u202e');
  const answers = await Promise.all([run('status', 'r\u202e'), run('list'), run('status', 'r\u202e', '--json')]);
  expect(answers.map(({ exit }) => exit)).toEqual([4, 0, 4]);
  for (const { lines, output } of answers) {
    expect(output).toContain('\\u001b[2J\\u009b31m');
    expect(lines.join('')).not.toMatch(/[\p{Cc}\u202e]/u);
    expect(output).not.toMatch(/^forged/m);
  }
  expect(answers[2].values[0].input.of).toBe(hostile);
});

test('quarantine is listed, shown, admitted and discarded, and status names it', async ({ world }) => {
  const { once, run } = await openAdmin(world);
  const message = (request_id, input) => ({ request_id, command: 'tick', input });
  // One at a time, since entries that arrive together are numbered in any order.
  const producer = world.producer('sample');
  await producer.send(message('q1', { of: 'a', card: '4242-4242' }));
  await until(() => world.count('onceward.quarantine'));
  await producer.send({ ...message('q2', {}), scope: 'acme' });
  await untilEqual(() => world.count('onceward.quarantine'), 2);
  const { q1, q2 } = Object.fromEntries(
    (await once.admin.quarantine.list()).items.map((entry) => [entry.requestId, entry.id]),
  );
  expect(
    await Promise.all([
      run('quarantine'),
      run('quarantine', 'show', q1),
      run('quarantine', 'show', '99'),
      run('status', 'q1'),
      run('status', 'q2'),
    ]),
  ).toMatchObject([
    saying(0, /q2 +acme +INVALID_INPUT[\s\S]*q1 +INVALID_INPUT/),
    saying(0, /"card":"\[hidden\]"/),
    saying(3, /no such entry/),
    saying(2, /in quarantine. INVALID_INPUT/),
    saying(2, /in quarantine. INVALID_INPUT/),
  ]);
  const fixed = JSON.stringify(message('q1', { of: 'a', n: 1 }));
  expect(
    await Promise.all([
      run('quarantine', 'admit', q1, '--envelope', fixed, '-m', 'n'),
      run('quarantine', 'discard', q2, '-m', 'junk'),
    ]),
  ).toMatchObject([{ exit: 0 }, { exit: 0 }]);
  expect(await once.lookup('q1', { waitMs: 20_000 })).toMatchObject({ status: 'succeeded' });
  expect(await run('quarantine', 'show', q2)).toMatchObject(saying(0, /discarded by local: "junk"/));
});

test('a failing event is listed and skipped', async ({ world }) => {
  const { url } = await openReceiver(world, () => 500);
  const { once, run, settle } = await openAdmin(world, {
    app: { sinks: [webhookSink({ name: 'hook', url, secret })] },
  });
  await settle('tick', { of: 'a', n: 1 }, 'r');
  const { eventId } = await until(async () => (await once.admin.sinks.list())[0].failing[0]);
  expect(await run('sinks')).toMatchObject(saying(0, new RegExp(`hook +${eventId} +ticked +r `)));
  expect((await run('sinks', 'skip', 'hook', eventId, '-m', 'gone')).exit).toBe(0);
  expect(await once.admin.sinks.list()).toMatchObject([{ waiting: 0 }]);
});

test('purge counts what it removes, and status tells an expired id from an unknown one', async ({ world }) => {
  const { once, run } = await openAdmin(world, { work: false, app: { retention: { resultMs: 1 } } });
  await once.submit('broken', 'x', { requestId: 'r', scope: 'acme' });
  await once.admin.cancel('r', { scope: 'acme' }).catch(() => {});
  expect((await run('purge', '--json')).values).toEqual([{ results: 1, tombstones: 0, quarantined: 0 }]);
  expect(await run('status', 'r', '--json')).toMatchObject({
    exit: 2,
    values: [{ error: { code: 'RESULT_EXPIRED' } }],
  });
});

test('a command that cannot run says why, with exit code 1', async ({ world }) => {
  const { url, run, once } = await openAdmin(world, { work: false, keys: [{ name: 'a', key: 's3cret' }] });
  const api = await once.serve({ port: 0 });
  expect(
    await Promise.all([
      operate(world, ['list']),
      run('list'),
      run('list', '--url', api.url),
      run('list', '--url', `http://127.0.0.1:${await freePort()}`),
      run('list', '--since', '01/02/2030'),
      run('list', '--limit', '1001'),
      run('cancel', 'r', '--json'),
      run('redrive', '-m', 'n'),
      operate(world, ['list', '--url', url], { ONCEWARD_ADMIN_KEY: 's3cret' }),
    ]),
  ).toMatchObject([
    saying(1, /--app APP with DATABASE_URL, or --url/),
    saying(1, /Set ONCEWARD_ADMIN_KEY/),
    saying(1, /Is that the admin port/),
    saying(1, /gave no answer.*ECONNREFUSED/),
    saying(1, /Write an age/),
    saying(1, /from 1 to 1000/),
    { exit: 1, values: [{ error: { code: 'CANNOT_RUN', detail: expect.stringContaining('--note') } }] },
    saying(1, /or pass --all/),
    { exit: 0 },
  ]);
});

test('beside dev the commands need no flags, and once it is gone they open its folder', async ({ world }) => {
  const env = { DATABASE_URL: undefined, REDIS_URL: undefined, LOG_FORMAT: 'json' };
  const run = (...args) => operate(world, args, env);
  const dev = await world.spawn('dev', APP, env);
  const submit = ['submit', 'tick', '{"of":"a","n":1}', '--id', 'r'];
  expect(await run(...submit, '--wait', '30')).toMatchObject(saying(0, /Submitted r[\s\S]*succeeded/));
  expect(await Promise.all([run('doctor'), operate(world, ['list'])])).toMatchObject([
    saying(0, /^ok +workers/m),
    saying(1, /DATABASE_URL is not the database of "onceward dev"/),
  ]);
  await dev.terminate();
  expect(await run(...submit)).toMatchObject(saying(0, /Replayed r/));
});
