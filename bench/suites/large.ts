// Large tables and backlogs, and the memory that they take.
import { setTimeout as sleep } from 'node:timers/promises';
import { openPool } from '../../test/support/postgres.js';
import { connectTo, submitTo, transitions } from '../contestants/onceward.js';
import { Books } from '../debit/books.js';
import type { Running } from '../debit/contestant.js';
import { throughput } from '../debit/throughput.js';
import { type Helper, startHelper } from '../harness/helper.js';
import { secondsSince, sendAll } from '../harness/pace.js';
import { type Figures, RATE, rateRatio, type Stage, type Suite, type Trial } from '../harness/suite.js';
import { cloneFinished, storedBytes } from '../onceward-schema.js';

export const FINISHED = 2_000_000;
const [PEAK, GROWTH] = ['Peak MB', 'Late MB ÷ early MB'];
const [CPU, QUERIES] = ['% of a core', 'Queries/s'];

/** Fills the database of which each trial that needs large tables gets a copy. */
export const seed: Trial = {
  async run(stage) {
    const books = await Books.open(stage);
    const once = await connectTo(stage);
    await once.execute('wallet.debit', { walletId: 'w1234', amount: 50 }, { requestId: 'sample' });
    await once.close();
    const pool = openPool(stage.databaseUrl);
    await cloneFinished(pool, books.scaled(FINISHED));
    await Promise.all([pool.end(), books.sql.end()]);
    return {};
  },
};

interface Apart {
  books: Books;
  worker: Helper<'onceward'>;
  submit: Running['submit'];
}

/** A warm worker in a process of its own, with the submitters in this one. */
function apart(measure: (apart: Apart, stage: Stage) => Promise<Figures>, nodeFlags?: string[]): Trial['run'] {
  return async (stage) => {
    const books = await Books.open(stage);
    const once = await connectTo(stage);
    const [worker, submit] = [startHelper('onceward', nodeFlags), submitTo(once)];
    await worker.call('connect', stage);
    await worker.call('work');
    await books.warmUp(submit);
    const figures = await measure({ books, worker, submit }, stage);
    await Promise.all([once.close(), worker.call('close')]);
    await Promise.all([worker.end(), books.close()]);
    return figures;
  };
}

const draining = (backlog: number, nodeFlags?: string[]): Trial['run'] =>
  apart(async ({ books, worker, submit }) => {
    await worker.call('stopWorking');
    const size = books.scaled(backlog);
    await sendAll(books.issue(size), submit);
    const startedAt = performance.now();
    await worker.call('work');
    await books.complete(size, startedAt);
    return { [RATE]: size / secondsSince(startedAt), [PEAK]: (await worker.call('usage')).peakMegabytes };
  }, nodeFlags);

const endurance = apart(async ({ books, worker, submit }) => {
  const megabytes: number[] = [];
  while (megabytes.length < 20) {
    await books.time(submit, books.issue(books.scaled(50_000)));
    megabytes.push((await worker.call('usage')).megabytes);
  }
  // The heap is still finding its size in the first quarter.
  const growth = Math.max(...megabytes.slice(15)) / Math.max(...megabytes.slice(5, 10));
  return { [PEAK]: (await worker.call('usage')).peakMegabytes, [GROWTH]: growth };
});

const resting = apart(async ({ worker }, { scale }) => {
  await sleep(5000 * scale);
  const [before, startedAt] = [await worker.call('usage'), performance.now()];
  // As long as the slowest of its timers.
  await sleep(15_000 * scale);
  const [after, seconds] = [await worker.call('usage'), secondsSince(startedAt)];
  return {
    [CPU]: (after.cpuMs - before.cpuMs) / seconds / 10,
    [QUERIES]: (after.roundTrips - before.roundTrips) / seconds,
  };
});

async function stored(stage: Stage): Promise<Figures> {
  const books = await Books.open(stage);
  const { submit, close } = await transitions(stage);
  const size = books.scaled(50_000);
  await books.time(submit, books.issue(size));
  await close();
  const { results, keys } = await storedBytes(books.sql);
  await books.close();
  return { 'Bytes of input and result': results / size, 'Bytes of key': keys / size };
}

const longBacklog: Trial = { run: draining(500_000), long: true };

export const large: Suite = {
  name: 'large',
  contestants: {
    empty: throughput(transitions),
    '2m-finished': throughput(transitions, { needs: 'seeded' }),
    '25k-backlog': { run: draining(25_000), long: true },
    '500k-backlog': longBacklog,
  },
  figures: [RATE],
  targets: [
    rateRatio('2m-finished', 'empty', 0.8),
    rateRatio('500k-backlog', 'empty', 0.8),
    rateRatio('500k-backlog', '25k-backlog'),
  ],
};

export const memory: Suite = {
  name: 'memory',
  contestants: {
    '500k-backlog': longBacklog,
    '500k-backlog-capped': { run: draining(500_000, ['--max-semi-space-size=16']), long: true },
    '1m-commands': { run: endurance, long: true },
  },
  figures: [PEAK, GROWTH],
  targets: [
    { of: ['500k-backlog', PEAK], atMost: 300 },
    { of: ['500k-backlog-capped', PEAK], atMost: 300 },
    { of: ['1m-commands', PEAK], atMost: 300 },
    { of: ['1m-commands', GROWTH], atMost: 1.1 },
  ],
};

export const idle: Suite = {
  name: 'idle',
  contestants: { worker: { run: resting, long: true } },
  targets: [
    { of: ['worker', CPU], atMost: 2 },
    { of: ['worker', QUERIES], atMost: 5 },
  ],
};

export const storage: Suite = { name: 'storage', contestants: { request: { run: stored, long: true } } };
