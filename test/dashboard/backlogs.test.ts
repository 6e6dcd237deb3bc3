import { defineCommand, defineThrottle } from 'onceward';
import { z } from 'zod';
import { openBank } from '../support/bank.js';
import { test } from '../support/browser.js';
import { expect, untilEqual } from '../support/index.js';
import { button, confirm, find, see } from './operator.js';

const HOUR = 3_600_000;
const provider = defineThrottle({ name: 'provider', rate: { count: 2, perMs: HOUR }, concurrency: 5 });
const send = defineCommand({
  name: 'send',
  input: z.string().nullable(),
  entity: (to) => to ?? undefined,
  throttle: provider,
  handle: () => null,
});
const job = defineCommand({ name: 'job', input: z.null(), handle: () => null });

test('operators see what waits for a throttle or a pause, and pause and resume a scope', async ({ world, page }) => {
  const { once } = await openBank(world, [send, job], { redis: null }, { throttles: [provider] });
  const { admin } = once;
  const waiting = async (id, scope = 'acme') => (await admin.history(id, { scope })).waiting;
  const worker = await once.work();
  for (const requestId of ['s1', 's2']) await once.execute(send, null, { requestId, scope: 'acme' });
  for (const [requestId, to] of [
    ['s3', 'x'],
    ['s4', null],
    ['s5', null],
    ['follower', 'x'],
  ]) {
    await once.submit(send, to, { requestId, scope: 'acme' });
    await untilEqual(async () => (await waiting(requestId)).why, requestId === 'follower' ? 'behind' : 'throttled');
  }
  const outlook = async (id) => {
    const { throttle, ahead, until } = await waiting(id);
    return [throttle, ahead, Math.round((until - Date.now()) / HOUR)];
  };
  expect(await Promise.all(['s3', 's4', 's5'].map(outlook))).toEqual([
    ['provider', 0, 1],
    ['provider', 1, 1],
    ['provider', 2, 2],
  ]);
  expect((await waiting('follower')).head).toMatchObject({ requestId: 's3', throttledBy: 'provider' });

  await admin.pause({ command: 'job', scope: 'zen', actor: 'on-call', note: 'A bad import' });
  await once.submit(job, null, { requestId: 'j1', scope: 'zen' });
  expect(await waiting('j1', 'zen')).toMatchObject({
    why: 'paused',
    pause: { actor: 'on-call', note: 'A bad import' },
  });
  expect(await admin.overview()).toMatchObject({
    backlog: { count: 0, oldestAt: null },
    throttled: { count: 4, estimated: false },
    paused: { count: 1, estimated: false },
    scopes: [
      { scope: 'acme', throttled: 4 },
      { scope: 'zen', paused: 1 },
    ],
    throttles: [{ name: 'provider', rate: { used: 2, count: 2 }, concurrency: { limit: 5, running: 0 }, waiting: 4 }],
    pauses: { total: 1 },
  });
  const metrics = await admin.metrics();
  expect(metrics).toContain('onceward_throttle_waiting{throttle="provider",app="bank"} 4');
  expect(metrics).toContain('onceward_backlog_age_seconds{app="bank"} 0');
  expect(metrics).not.toMatch(/acme|zen/);
  expect(await admin.doctor()).toContainEqual(expect.objectContaining({ name: 'pauses', status: 'warn' }));

  const { url } = await once.serveAdmin({ host: '127.0.0.1', port: 0, keys: [] });
  const cli = world.cli(['backlog', '--url', url]);
  await cli.exited();
  expect(cli.lines.join('\n')).toMatch(
    /Throttled: 4\. Paused: 1.*provider +2 of 2 in 3600 s.*job +zen .*A bad import/s,
  );

  await page.goto(url);
  await see(page, '2 of 2 turns in 1 h · 0 of 5 running');
  const acme = page.getByRole('region', { name: 'Largest backlogs' }).getByRole('listitem').filter({ hasText: 'acme' });
  await button(acme, 'Pause').click();
  await confirm(page, 'Over its plan');
  await see(acme, '4 paused');
  await button(acme, 'Resume').click();
  await confirm(page, 'Paid');
  await see(acme, '4 throttled');
  await find(page, 's5');
  await see(page, /It is behind 2 requests of its scope and command. Its turn comes in [12] h/);
  await find(page, 'j1');
  await see(page, /The pause covers job in the scope zen.* by on-call: “A bad import”/);
  await page.getByRole('link', { name: 'Overview', exact: true }).click();
  await button(page.getByRole('region', { name: 'Pauses' }), 'Resume').click();
  await confirm(page, 'Mended');
  await untilEqual(async () => (await once.lookup('j1', { scope: 'zen' })).status, 'succeeded');
  await worker.stop();
});
