// The debit workload at full rate.
import { floor } from '../contestants/floor.js';
import * as onceward from '../contestants/onceward.js';
import { prismaHandlers, prismaRecipe } from '../contestants/prisma.js';
import { kafkaRecords, kafkaSubmit, packedJobs, rawJobs } from '../contestants/producers.js';
import { recipe } from '../contestants/recipe.js';
import { peer } from '../debit/contestant.js';
import { COSTS, throughput } from '../debit/throughput.js';
import type { Load } from '../debit/workload.js';
import { RATE, rateRatio, type Suite } from '../harness/suite.js';

const field = (load: Load) => ({
  recipe: throughput(recipe, { load }),
  handlers: throughput(onceward.handlers, { load }),
  shared: throughput(onceward.shared, { load }),
  transitions: throughput(onceward.transitions, { load }),
  'pg-boss-by-hand': throughput(peer('pg-boss', 'byHand'), { load }),
});
const spreadOut = {
  ...field('uniform'),
  'handlers-prepared': throughput(onceward.preparedHandlers),
  'shared-prepared': throughput(onceward.preparedShared),
  'handlers-queued': throughput(onceward.throughQueue('handler')),
  'transitions-queued': throughput(onceward.throughQueue('transition')),
  'pg-boss': throughput(peer('pg-boss', 'plain')),
  dbos: throughput(peer('dbos', 'queued')),
  floor: throughput(floor),
};

export const uniform: Suite = {
  name: 'uniform',
  contestants: spreadOut,
  figures: [RATE, ...COSTS],
  targets: [
    rateRatio('handlers', 'recipe', 1.1),
    rateRatio('handlers-prepared', 'recipe', 1.25),
    rateRatio('handlers-queued', 'recipe'),
    rateRatio('shared', 'recipe', 1.75),
    rateRatio('shared-prepared', 'recipe', 2.2),
    rateRatio('transitions', 'recipe', 11),
    rateRatio('transitions-queued', 'recipe'),
    rateRatio('transitions', 'pg-boss-by-hand', 1),
  ],
};

export const hot: Suite = {
  name: 'hot',
  contestants: field('hot'),
  figures: [RATE],
  targets: ['handlers', 'shared', 'transitions'].map((name) => rateRatio(name, 'recipe')),
};

export const transfers: Suite = {
  name: 'transfers',
  contestants: {
    recipe: throughput(recipe, { load: 'transfers' }),
    transitions: throughput(onceward.transfers, { load: 'transfers' }),
  },
  figures: [RATE],
  targets: [rateRatio('transitions', 'recipe', 7)],
};

export const prisma: Suite = {
  name: 'prisma',
  contestants: { recipe: throughput(prismaRecipe), handlers: throughput(prismaHandlers) },
  figures: [RATE, ...COSTS],
  targets: [rateRatio('handlers', 'recipe', 1)],
};

export const rawJob: Suite = {
  name: 'raw-jobs',
  contestants: { recipe: spreadOut.recipe, transitions: throughput(rawJobs) },
  figures: [RATE],
  targets: [rateRatio('transitions', 'recipe', 3)],
};

export const workflow: Suite = {
  name: 'workflow',
  contestants: {
    onceward: throughput(onceward.workflows),
    dbos: throughput(peer('dbos', 'queuedWorkflows')),
    'dbos-direct': throughput(peer('dbos', 'directWorkflows')),
  },
  figures: [RATE],
  targets: [rateRatio('onceward', 'dbos', 2.5), rateRatio('onceward', 'dbos-direct')],
};

// The broker's JVM has to warm up too.
const onKafka = { needs: 'kafka', warmUpSeconds: 6 } as const;

export const kafka: Suite = {
  name: 'kafka',
  contestants: {
    'kafka-records': throughput(kafkaRecords, onKafka),
    'packed-jobs': throughput(packedJobs),
    'kafka-submit': throughput(kafkaSubmit, onKafka),
    'bullmq-submit': throughput(onceward.transitions),
  },
  figures: [RATE],
  targets: [
    rateRatio('kafka-records', 'bullmq-submit', 1),
    rateRatio('kafka-records', 'packed-jobs'),
    rateRatio('kafka-submit', 'bullmq-submit'),
  ],
};
