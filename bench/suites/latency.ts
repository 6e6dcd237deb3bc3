// From sending a debit until its caller knows that it has committed.
import { setTimeout as sleep } from 'node:timers/promises';
import { transition } from '../contestants/commands.js';
import { handlers, onceward, transitions } from '../contestants/onceward.js';
import { recipe } from '../contestants/recipe.js';
import { Books, ROUND_SECONDS } from '../debit/books.js';
import { type Contestant, peer, type Running } from '../debit/contestant.js';
import { withRepeats } from '../debit/workload.js';
import { percentile, secondsSince, sendAtRate } from '../harness/pace.js';
import type { Figures, Suite, Target, Trial } from '../harness/suite.js';

const [P50, P99] = ['p50 ms', 'p99 ms'];
/** Lets a contestant finish tidying up, so that the next debit finds it idle. */
const PAUSE_MS = 3;
/** Under load, waiting for every result would be another workload. */
const WAIT_FOR_ONE_IN = 10;

const percentiles = (times: number[]): Figures => ({ [P50]: percentile(times, 0.5), [P99]: percentile(times, 0.99) });

function completeOf({ complete }: Running): Running['submit'] {
  if (!complete) throw new Error('This contestant cannot wait for a result.');
  return complete;
}

function whenIdle(contestant: Contestant): Trial {
  return {
    async run(stage) {
      const books = await Books.open(stage);
      const running = await contestant(stage);
      const complete = completeOf(running);
      const oneByOne = async (seconds: number): Promise<number[]> => {
        const times: number[] = [];
        for (const startedAt = performance.now(); secondsSince(startedAt) < seconds * stage.scale; ) {
          for (const debit of books.issue(10)) {
            await sleep(PAUSE_MS);
            const sentAt = performance.now();
            await complete(debit);
            times.push(performance.now() - sentAt);
          }
        }
        return times;
      };
      await books.warmUp(running.submit, 0.5);
      await oneByOne(0.5);
      const times = await oneByOne(ROUND_SECONDS);
      await running.close();
      await books.close();
      return { ...percentiles(times), Samples: times.length };
    },
  };
}

function atHalfLoad(contestant: Contestant): Trial {
  return {
    async run(stage) {
      const books = await Books.open(stage);
      const running = await contestant(stage);
      const complete = completeOf(running);
      const size = Math.ceil((await books.warmUp(running.submit)) / 2);
      const offered = (await books.time(running.submit, books.issue(size))) / 2;
      const debits = books.issue(books.scaled(offered * ROUND_SECONDS));
      const watched = new Set(debits.filter((_, index) => index % WAIT_FOR_ONE_IN === 1));
      const submissions = withRepeats(debits);
      const times: number[] = [];
      const startedAt = performance.now();
      await sendAtRate(submissions, (offered * submissions.length) / debits.length, async (debit, dueAt) => {
        if (!watched.delete(debit)) return running.submit(debit);
        await complete(debit);
        return times.push(performance.now() - dueAt);
      });
      await books.complete(debits.length, startedAt);
      await running.close();
      await books.close();
      return { 'Offered/s': offered, ...percentiles(times) };
    },
  };
}

const within = (contestant: string, rival: string, atMost?: number): Target[] =>
  [P50, P99].map((figure) => ({ of: [contestant, figure], over: [rival, figure], atMost }));

export const latency: Suite = {
  name: 'latency',
  contestants: {
    submit: whenIdle(transitions),
    execute: whenIdle(onceward(transition, 'execute')),
    recipe: whenIdle(recipe),
    'pg-boss': whenIdle(peer('pg-boss', 'plain')),
    dbos: whenIdle(peer('dbos', 'queued')),
    'dbos-direct': whenIdle(peer('dbos', 'direct')),
  },
  targets: [
    ...within('submit', 'recipe', 1.5),
    ...['pg-boss', 'dbos'].flatMap((rival) => within('submit', rival, 1)),
    ...['recipe', 'pg-boss', 'dbos-direct'].flatMap((rival) => within('execute', rival, 1)),
  ],
};

export const halfLoad: Suite = {
  name: 'half-load',
  contestants: { recipe: atHalfLoad(recipe), handlers: atHalfLoad(handlers), transitions: atHalfLoad(transitions) },
};
