// The API at twice its rate and with Postgres stalled, and one command's latency behind another's backlog.
import { setTimeout as sleep } from 'node:timers/promises';
import { defineCommand } from 'onceward';
import { z } from 'zod';
import { FaultProxy } from '../../test/support/proxy.js';
import { connectTo } from '../contestants/onceward.js';
import { Books, ROUND_SECONDS } from '../debit/books.js';
import { callsOf, postDebit } from '../debit/over-http.js';
import { startHelper } from '../harness/helper.js';
import { HttpClient } from '../harness/http-client.js';
import { percentile, rateOf, secondsSince, sendAll, sendAtRate } from '../harness/pace.js';
import type { Figures, Stage, Suite } from '../harness/suite.js';
import { countRecorded } from '../onceward-schema.js';

/** Twice what the API lets in. A request that finds them all busy is not sent. */
const CONNECTIONS = 4096;

async function overloadApi(stage: Stage): Promise<Figures> {
  const books = await Books.open(stage);
  const proxy = await FaultProxy.start(stage.databaseUrl);
  const api = startHelper('onceward');
  await api.call('connect', { ...stage, databaseUrl: proxy.url });
  const client = new HttpClient(await api.call('serve'));
  const accepted: string[] = [];

  async function phase(name: string, perSecond: number, atItsEnd?: () => void): Promise<Figures> {
    const debits = books.issue(books.scaled(perSecond * ROUND_SECONDS));
    const times: Record<number, number[]> = { 202: [], 503: [] };
    const startedAt = performance.now();
    let open = 0;
    await sendAtRate(debits, perSecond, async (debit, dueAt) => {
      if (debit === debits.at(-1)) atItsEnd?.();
      if (open >= CONNECTIONS) return;
      open++;
      const { status, body } = await postDebit(client, debit);
      open--;
      if (!times[status]?.push(performance.now() - dueAt)) throw new Error(`${name}: ${status} ${body}`);
      if (status === 202) accepted.push(debit.requestId);
    });
    const seconds = secondsSince(startedAt);
    const figures: Figures = {};
    for (const [status, own] of Object.entries(times)) {
      figures[`${name}: ${status}s a second`] = own.length / seconds;
      if (own.length > 0) figures[`${name}: p50 ms of a ${status}`] = percentile(own, 0.5);
    }
    return figures;
  }

  const { post } = callsOf(client);
  await sendAll(books.issue(books.scaled(10_000)), post);
  const full = await rateOf(books.issue(books.scaled(20_000)), post);
  const twice = await phase('Offered twice that', 2 * full);
  proxy.stall();
  const stalled = await phase('Postgres stalled', full, () => proxy.restore());
  const afterwards = await phase('Afterwards, at half', full / 2);
  const { peakMegabytes } = await api.call('usage');
  client.close();
  await api.call('close');
  const lost = accepted.length - (await countRecorded(books.sql, accepted));
  if (lost !== 0) throw new Error(`${lost} accepted requests are not in Postgres.`);
  await Promise.all([api.end(), proxy.close(), books.sql.end()]);
  return { 'Full rate: 202s a second': full, ...twice, ...stalled, ...afterwards, 'Peak MB': peakMegabytes };
}

async function behindSlowBacklog(stage: Stage): Promise<Figures> {
  const slow = defineCommand({ name: 'slow', input: z.null(), handle: () => sleep(1000) });
  const quick = defineCommand({ name: 'quick', input: z.null(), handle: () => null });
  const once = await connectTo(stage, { commands: [slow, quick] });
  await once.work();
  const ids = Array.from({ length: Math.ceil(100_000 * stage.scale) }, (_, index) => `slow-${index}`);
  await sendAll(ids, (requestId) => once.submit(slow, null, { requestId }));
  // At a steady pace from the last of them, whether or not earlier ones have finished.
  const quickIds = Array.from({ length: Math.ceil(100 * stage.scale) }, (_, index) => `quick-${index}`);
  const times: number[] = [];
  await sendAtRate(quickIds, 10, async (requestId, dueAt) => {
    const { status } = await once.submit(quick, null, { requestId, waitMs: 60_000 });
    if (status !== 'succeeded') throw new Error(`A quick command is still ${status} after a minute.`);
    times.push(performance.now() - dueAt);
  });
  const { backlog } = await once.admin.overview();
  await once.close();
  return { 'p50 ms': percentile(times, 0.5), 'Slowest ms': Math.max(...times), 'Slow requests left': backlog.count };
}

export const overload: Suite = { name: 'overload', contestants: { api: { run: overloadApi, long: true } } };
export const fairness: Suite = { name: 'fairness', contestants: { quick: { run: behindSlowBacklog, long: true } } };
