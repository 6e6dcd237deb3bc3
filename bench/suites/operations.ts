// What an operator waits for on a large database, and whether purging keeps up with a worker at its full rate.
import type { Once } from 'onceward';
import { until } from '../../test/support/until.js';
import { connectTo, startWorking } from '../contestants/onceward.js';
import { connectWaiting } from '../contestants/waiting.js';
import { Books } from '../debit/books.js';
import { percentile, secondsSince } from '../harness/pace.js';
import { type Figures, RATE, type Stage, type Suite } from '../harness/suite.js';
import { cloneQueued, cloneSuspended, countSeeded, parkQueued, seededRequest } from '../onceward-schema.js';

const TRIES = 3;
const SLOWEST = 'Slowest, ms';
const DAY_MS = 86_400_000;
const [RESULTS, KEYS] = ['Results purged/s', 'Tombstones purged/s'];

/** A request of the page, and what its answer must hold. */
type Fetch = [path: string, body: object | undefined, holds: string];

const old = seededRequest(77);
const daysAgo = (days: number): Date => new Date(Date.now() - days * DAY_MS);
const list = (filter: object, holds = '"requestId"'): Fetch[] => [['api/list', filter, holds]];

const PAGES: Record<string, Fetch[]> = {
  'Overview of an hour': [['api/overview', {}, '"series"']],
  'Overview of a day': [['api/overview', { spanMs: DAY_MS }, '"series"']],
  'Newest requests': list({}),
  'Find by request_id': list({ requestId: old.requestId }, old.requestId),
  'Find by entity': list({ entity: 'wallet:w77' }),
  'Find by status': list({ status: 'rejected' }),
  'Find by scope': list({ scope: 't7' }),
  'Find by time': list({ since: daysAgo(5), until: daysAgo(4.9) }),
  'Find a scope with no requests': list({ scope: 'none' }, '[]'),
  'Find a command with no requests': list({ command: 'none' }, '[]'),
  'One request': [['api/history', old, old.requestId]],
  'Queued requests': list({ status: 'queued', suspended: false }),
  'Suspended workflows': list({ status: 'queued', suspended: true }),
  'Running requests': list({ status: 'running' }, '[]'),
  'One queued request': [['api/history', { requestId: 'queued-00000077', scope: 'large' }, '"waiting"']],
  'Count of all': [['api/count', {}, '"count"']],
  'Count of a scope': [['api/count', { scope: 't7' }, '"count"']],
  'Count of the rejected': [['api/count', { status: 'rejected' }, '"count"']],
  'A parent of 10,000': [['api/history', { requestId: 'parent' }, '"children"']],
  'Its children': [['api/children', { requestId: 'parent', limit: 25 }, '"requestId"']],
  'Inbox: in doubt': list({ status: 'parked', reason: 'in_doubt', kept: false }, '[]'),
  'Inbox: by cause': [['api/bulk.groups', {}, '"causes"']],
  'Inbox: quarantine and sinks': [
    ['api/quarantine.list', {}, '[]'],
    ['api/sinks.list', {}, '[]'],
  ],
  'Preview of a redrive': [['api/bulk.preview', { action: 'redrive', filter: {} }, '"first"']],
  'Preview of a cancel': [['api/bulk.preview', { action: 'cancel', filter: { status: 'queued' } }, '"first"']],
  Schedules: [['api/schedules.list', {}, '[]']],
  Machines: [['api/app', {}, 'wallet']],
  '/metrics': [['metrics', undefined, 'onceward_']],
};

/** A million requests wait: half are backlog, 450,000 are suspended and 50,000 are parked. */
async function seedWaiting(stage: Stage, once: Once): Promise<void> {
  const books = await Books.open(stage);
  const worker = await once.work();
  await once.submit('waiter', null, { requestId: 'suspended' });
  await until(async () => (await once.lookup('suspended'))?.suspended);
  await once.submit('fan-out', books.issue(books.scaled(10_000)), { requestId: 'parent', waitMs: 25_000 });
  await worker.stop();
  for (const requestId of ['queued', 'parked']) await once.submit('waiter', null, { requestId, scope: 'large' });
  await cloneSuspended(books.sql, 'suspended', books.scaled(450_000));
  await cloneQueued(books.sql, 'parked', books.scaled(50_000));
  await parkQueued(books.sql, 'parked');
  await cloneQueued(books.sql, 'queued', books.scaled(500_000));
  await books.sql.end();
}

async function timePages(stage: Stage): Promise<Figures> {
  const once = await connectWaiting(stage);
  await seedWaiting(stage, once);
  const { url } = await once.serveAdmin({ port: 0 });
  const figures: Figures = {};
  for (const [name, fetches] of Object.entries(PAGES)) {
    const times: number[] = [];
    while (times.length < TRIES) {
      const startedAt = performance.now();
      for (const [path, body, holds] of fetches) {
        const post = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
        const response = await fetch(`${url}/${path}`, body && post);
        const text = await response.text();
        if (!response.ok || !text.includes(holds)) throw new Error(`${name} gave ${text.slice(0, 300)}`);
      }
      times.push(performance.now() - startedAt);
    }
    figures[`${name}, ms`] = percentile(times, 0.5);
  }
  await once.close();
  return { ...figures, [SLOWEST]: Math.max(...Object.values(figures)) };
}

/** With every seeded request expired, the worker's own purging runs beside as much new work as it can take. */
async function racePurging(stage: Stage): Promise<Figures> {
  const books = await Books.open(stage);
  const seeded = await countSeeded(books.sql);
  const once = await connectTo(stage, { retention: { resultMs: 60_000, tombstoneMs: 0 } });
  const { submit, close } = await startWorking(once);
  const debits = books.issue(3 * (await books.warmUp(submit)));
  const before = await until(async () => {
    const left = await countSeeded(books.sql);
    return left.results < seeded.results && left;
  });
  const startedAt = performance.now();
  const rate = await books.time(submit, debits);
  await close();
  const seconds = secondsSince(startedAt);
  const after = await countSeeded(books.sql);
  await books.close();
  return {
    [RATE]: rate,
    [RESULTS]: (before.results - after.results) / seconds,
    [KEYS]: (before.keys - after.keys) / seconds,
  };
}

export const dashboard: Suite = {
  name: 'dashboard',
  contestants: { '3m-requests': { run: timePages, needs: 'seeded', long: true } },
  targets: [{ of: ['3m-requests', SLOWEST], atMost: 300 }],
};

export const purging: Suite = {
  name: 'purging',
  contestants: { transitions: { run: racePurging, needs: 'seeded', long: true } },
  targets: [RESULTS, KEYS].map((figure) => ({ of: ['transitions', figure], over: ['transitions', RATE], atLeast: 1 })),
};
