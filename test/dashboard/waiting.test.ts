import { defineApp } from 'onceward';
import { test } from '../support/browser.js';
import { expect, until, untilEqual } from '../support/index.js';
import { row, see } from './operator.js';
import { commands, throttles, unserved } from './waiting-app.js';

const CANCEL = 'Cancel request';

test('each way of waiting has its own sentence, count and actions, also once the worker is dead', async ({
  world,
  page,
}) => {
  const app = defineApp({ name: 'waits', commands: [...commands, unserved], throttles });
  const once = await world.connect(app, { leaseMs: 2000 });
  const { admin } = once;
  const { url } = await once.serveAdmin({ host: '127.0.0.1', port: 0, keys: [] });
  const worker = await world.spawn('work', 'test/dashboard/waiting-app.ts', { ONCEWARD_LEASE_MS: '2000' });
  const why = async (id) => {
    const { waiting, request } = await admin.history(id);
    return waiting?.why ?? request.status;
  };
  const check = async (id, sentence, actions) => {
    await page.goto(`${url}/#/request?id=${id}&scope=`);
    await page.getByRole('heading', { name: id, exact: true }).waitFor();
    const notice = page.locator('main .notice').first();
    await see(notice, sentence);
    expect(await notice.getByRole('button').allTextContents(), id).toEqual(actions);
  };
  await once.submit('limited', null, { requestId: 'first-turn', waitMs: 20_000 });
  await admin.pause({ command: 'quick', note: 'An import' });
  const later = { runAt: new Date(Date.now() + 3_600_000) };
  const cases = [
    ['runs', 'slow', 'a', 'running', 'A worker is running it', []],
    ['next', 'slow', 'a', 'behind', /First in line is runs \(slow\), which is running/, []],
    ['no-slot', 'slow', null, 'ready', /It is ready to run|It waits for its scope's turn/, [CANCEL]],
    ['in-call', 'calls', null, 'running', 'A worker is running it', ['Resolve']],
    ['retry', 'retries', null, 'retry', 'It waits for a retry', [CANCEL]],
    ['early', 'early', null, 'deferred', 'It came too early', ['Wake', CANCEL]],
    ['later', 'slow', null, 'delayed', 'It is scheduled for later', ['Reschedule', CANCEL], later],
    ['no-turn', 'limited', null, 'throttled', 'It waits for a turn of the throttle provider', [CANCEL]],
    ['paused', 'quick', null, 'paused', 'It is paused', [CANCEL, 'Resume']],
    ['asleep', 'sleeps', 'b', 'suspended', 'It sleeps', ['Abandon']],
    ['after-sleep', 'slow', 'b', 'behind', /suspended at “night”/, [CANCEL]],
    ['listens', 'listens', null, 'suspended', 'It waits for the signal “go”', ['Abandon']],
    ['parent', 'parent', null, 'suspended', 'It waits for 1 of 1 child', ['Abandon']],
    ['parked', 'parks', null, 'parked', 'It has stopped trying', ['Redrive', 'Abandon', CANCEL]],
    ['doubtful', 'doubts', null, 'parked', 'may or may not have happened', ['Resolve', 'Redrive']],
    ['unserved', 'unserved', null, 'no_worker', 'No live worker has the command unserved', [CANCEL]],
  ];
  for (const [requestId, command, input, reason, , , options] of cases) {
    await once.submit(command, input, { requestId, ...options });
    await untilEqual(() => why(requestId), reason);
  }
  await untilEqual(async () => (await admin.overview()).suspended, { time: 2, signal: 1, children: 1 });
  for (const [id, , , , sentence, actions] of cases) await check(id, sentence, actions);

  // The backlog is `next`, `no-slot` and `unserved`. `retry`, `early` and `later` are scheduled.
  expect(await admin.overview()).toMatchObject({
    ...{ running: 2, lost: 0, scheduled: 3, behindSuspended: 1, parked: { exhausted: 1, in_doubt: 1 } },
    ...{ backlog: { count: 3 }, throttled: { count: 1 }, paused: { count: 1 } },
  });
  await page.goto(url);
  await see(row(page, 'Live workers'), '2 requests running');
  await see(page.locator('.tiles li').filter({ hasText: 'Backlog' }), /^3$/);
  await see(row(page, 'Parked'), '1 in doubt');
  await see(page, '2 for a time, 1 for a signal and 1 for children. 1 request waits behind them.');

  await worker.kill();
  await untilEqual(() => why('in-call'), 'lost');
  await world.sql(`update onceward.workers set seen_at = seen_at - interval '1 minute'`);
  await check('in-call', /No live worker has its command/, ['Resolve']);
  await see(page, 'Its worker has stopped answering');
  await until(async () => ['no_worker', 'lost'].includes(await why('runs')));
  await check('no-slot', 'It waits for a worker', [CANCEL]);
  await page.goto(url);
  await see(page, 'No worker is running');
  await see(row(page, 'Live workers'), /^0 requests running, [12] left by a lost worker/);
});
