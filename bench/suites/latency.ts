// From sending a debit until its caller knows that it has committed.
import { setTimeout as sleep } from 'node:timers/promises';
import { handler, sharedHandler, transition } from '../contestants/commands.js';
import { handlers, onceward, throughQueue, transitions } from '../contestants/onceward.js';
import { recipe } from '../contestants/recipe.js';
import { Books, ROUND_SECONDS } from '../debit/books.js';
import { type Contestant, peer, type Running } from '../debit/contestant.js';
import { percentile, secondsSince, sendAtRate } from '../harness/pace.js';
import type { Figures, Suite, Target, Trial } from '../harness/suite.js';

const [P50, P99] = ['p50 ms', 'p99 ms'];
/** Lets a contestant finish tidying up, so that the next debit finds it idle. */
const PAUSE_MS = 3;
const PACE = 300;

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

function atRate(contestant: Contestant): Trial {
  return {
    async run(stage) {
      const books = await Books.open(stage);
      const running = await contestant(stage);
      const complete = completeOf(running);
      const sendFor = async (seconds: number): Promise<number[]> => {
        const times: number[] = [];
        await sendAtRate(books.issue(Math.ceil(PACE * seconds * stage.scale)), PACE, async (debit, dueAt) => {
          await complete(debit);
          times.push(performance.now() - dueAt);
        });
        return times;
      };
      await books.warmUp(running.submit, 3);
      await sendFor(4);
      const times = await sendFor(ROUND_SECONDS);
      await running.close();
      await books.close();
      return percentiles(times);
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

const medianOf = (name: string, atMost?: number): Target => ({ of: [name, P50], over: ['recipe', P50], atMost });

export const paced: Suite = {
  name: 'paced',
  contestants: {
    recipe: atRate(recipe),
    submit: atRate(handlers),
    execute: atRate(onceward(handler, 'execute')),
    'execute-shared': atRate(onceward(sharedHandler, 'execute')),
    queued: atRate(throughQueue('handler')),
  },
  targets: [medianOf('submit', 1), medianOf('execute', 0.7), medianOf('execute-shared'), medianOf('queued', 3.5)],
};
