// What docs/performance.md shows of the saved results.
import { RATE, type Reading } from '../harness/suite.js';
import { savedResults } from './results.js';
import { formatNumber, median, outcomes, spread, table, valuesOf } from './tables.js';

const P50 = 'p50 ms';

function cell(suite: string, of: Reading, over?: Reading): string {
  const results = savedResults(suite);
  const values = outcomes(results, { of, over });
  if (values.length === 0) throw new Error(`The results of ${suite} lack ${of.join(': ')}.`);
  return spread(values, over ? '×' : '');
}

/** A figure, and its ratio to the same figure of a rival. */
function against(suite: string, name: string, rival: string, figure = RATE): string[] {
  return [cell(suite, [name, figure]), name === rival ? '' : cell(suite, [name, figure], [rival, figure])];
}

const ofRecipe = (suite: string, name: string): string => cell(suite, [name, RATE], ['recipe', RATE]);

const middle = (name: string, figure: string): string =>
  formatNumber(median(valuesOf(savedResults('uniform'), [name, figure])));

const CONTESTANTS = {
  Handlers: 'handlers',
  'Handlers, prepared': 'handlers-prepared',
  'Handlers, through the queue': 'handlers-queued',
  'Shared handlers': 'shared',
  'Shared handlers, prepared': 'shared-prepared',
  Transitions: 'transitions',
  'Transitions, through the queue': 'transitions-queued',
  'The recipe': 'recipe',
  'pg-boss': 'pg-boss',
  'pg-boss, batched by hand': 'pg-boss-by-hand',
  DBOS: 'dbos',
  'The floor': 'floor',
};
const COSTS = ['Node CPU µs', 'Postgres CPU µs', 'Postgres round trips'];

const ROUTES = {
  'The recipe': 'recipe',
  'A handler, by `submit` beside a worker': 'submit',
  'A handler, by `execute`': 'execute',
  'A shared handler, by `execute`': 'execute-shared',
  'A handler, through the queue to another process': 'queued',
};

/** Each row is a label, a suite, a contestant, its rival, the rival's name, and the figure. */
const OTHER_WORK: [string, string, string, string, string, string?][] = [
  ['Handlers on one hot wallet', 'hot', 'handlers', 'recipe', 'the recipe'],
  ['Shared handlers on one hot wallet', 'hot', 'shared', 'recipe', 'the recipe'],
  ['Transitions on one hot wallet', 'hot', 'transitions', 'recipe', 'the recipe'],
  ['Transfers between two wallets, as transitions', 'transfers', 'transitions', 'recipe', 'the recipe'],
  ['Transitions from one raw BullMQ job each', 'raw-jobs', 'transitions', 'recipe', 'the recipe'],
  ['Transitions from one Kafka record each', 'kafka', 'kafka-records', 'bullmq-submit', '`submit` on BullMQ'],
  ['Transitions from packed BullMQ jobs', 'kafka', 'packed-jobs', 'bullmq-submit', '`submit` on BullMQ'],
  ['Workflows of one call and two transactions', 'workflow', 'onceward', 'dbos', 'DBOS'],
  ['HTTP submits', 'http', 'onceward', 'bare-fastify', 'a bare Fastify route', 'POSTs/s'],
  ['HTTP look-ups', 'http', 'onceward', 'bare-fastify', 'a bare Fastify route', 'Look-ups/s'],
  ['Handlers on [Prisma](prisma.md)', 'prisma', 'handlers', 'recipe', 'the recipe on Prisma'],
];

const figures = (rows: [string, string, Reading, Reading?][]): string =>
  table(
    ['', 'Measured'],
    rows.map(([label, suite, of, over]) => [label, cell(suite, of, over)]),
  );

const LOADS = [1000, 10_000, 100_000];
const DAY_SECONDS = 86_400;
const [RESULT_DAYS, KEY_DAYS] = [7, 97];

/** Multiplies the measured costs of one command by each load. */
function sizing(): string {
  const cost = (suite: string, of: Reading): number => median(valuesOf(savedResults(suite), of));
  const row = (label: string, each: number): string[] => [label, ...LOADS.map((load) => formatNumber(load * each))];
  const kinds = Object.entries({ handlers: 'handlers', 'shared handlers': 'shared', transitions: 'transitions' });
  const perKind = (label: string, figure: string): string[][] =>
    kinds.map(([kind, name]) => row(`${label}, for ${kind}`, cost('uniform', [name, figure]) / 1e6));
  const kept = (figure: string, days: number): number =>
    (cost('storage', ['request', figure]) * days * DAY_SECONDS) / 1e12;
  return table(
    ['Requests a second', ...LOADS.map(formatNumber)],
    [
      ...perKind('Cores of Postgres', 'Postgres CPU µs'),
      ...perKind('Cores of Node', 'Node CPU µs'),
      ...perKind('MB of WAL a second', 'WAL bytes'),
      row(`TB of results, kept for ${RESULT_DAYS} days`, kept('Bytes of input and result', RESULT_DAYS)),
      row(`TB of keys, kept for ${KEY_DAYS} days`, kept('Bytes of key', KEY_DAYS)),
    ],
  );
}

const TAKEOVERS = {
  light: 'Under a light load',
  backlog: 'Behind 20,000 requests',
  'backlog-no-redis': 'The same, with no Redis',
};

/** Each gives the Markdown for the marker of its name. */
export const PAGE_TABLES: Record<string, () => string> = {
  machine: () => `${savedResults('uniform').machine}.`,
  sizing,
  workers: () =>
    table(
      ['Workers', RATE, '÷ one worker', 'Postgres CPU µs', 'WAL bytes'],
      ['1', '2', '4', '8'].map((name) => [
        name,
        ...against('workers', name, '1'),
        ...['Postgres CPU µs', 'WAL bytes'].map((figure) => cell('workers', [name, figure])),
      ]),
    ),
  takeover: () =>
    table(
      ['', 'Ms until the last runs elsewhere'],
      Object.entries(TAKEOVERS).map(([name, label]) => [label, cell('takeover', [name, 'Takeover, ms'])]),
    ),
  rates: () =>
    table(
      ['', RATE, '÷ the recipe', ...COSTS],
      Object.entries(CONTESTANTS).map(([label, name]) => [
        label,
        cell('uniform', [name, RATE]),
        name === 'recipe' ? '' : ofRecipe('uniform', name),
        ...COSTS.map((cost) => (name.endsWith('-queued') && cost.endsWith('trips') ? '' : middle(name, cost))),
      ]),
    ),
  latency: () =>
    table(
      ['', P50, '÷ the recipe', 'p99 ms'],
      Object.entries(ROUTES).map(([label, name]) => [
        label,
        ...against('paced', name, 'recipe', P50),
        cell('paced', [name, 'p99 ms']),
      ]),
    ),
  'other-work': () =>
    table(
      ['', 'In a second', 'Ratio', 'To'],
      OTHER_WORK.map(([label, suite, name, rival, to, figure]) => [label, ...against(suite, name, rival, figure), to]),
    ),
  sizes: () =>
    figures([
      ['Peak MB of a worker that drains 500,000 transitions', 'memory', ['500k-backlog', 'Peak MB']],
      ['The same, capped', 'memory', ['500k-backlog-capped', 'Peak MB']],
      ['Peak MB of an API with 5,000 open streams †', 'streams', ['5k-streams', 'Peak MB of the API']],
      ['The same, capped †', 'streams', ['5k-streams-capped', 'Peak MB of the API']],
      ['% of a core that an idle worker uses', 'idle', ['worker', '% of a core']],
      ['Bytes of a finished debit †', 'storage', ['request', 'Bytes of input and result']],
      ['Bytes of its key †', 'storage', ['request', 'Bytes of key']],
      ['Ms for the slowest data of a dashboard page', 'dashboard', ['3m-requests', 'Slowest, ms']],
      ['Calls in flight in one worker †', 'calls', ['call-first', 'Most calls in flight']],
      ['The same, if each workflow first commits a step †', 'calls', ['reserve-first', 'Most calls in flight']],
    ]),
  waits: () =>
    figures([
      ["p99 ms of a small tenant, behind another's 1,000,000 requests", 'small-tenant', ['behind-1m', 'p99 ms']],
      [
        'Transitions of 10,000 tenants ÷ those of one †',
        'tenant-transitions',
        ['10k-tenants', RATE],
        ['one-tenant', RATE],
      ],
      ['% of a throttle that four workers use †', 'throttle', ['100k-waiting', '% of the limit used']],
      ['Seconds to record the ticks of 100,000 schedules †', 'schedules', ['same-minute', 'All recorded, s']],
      ['p50 ms from a signal to the result †', 'signal', ['other-process', P50]],
      ["p99 ms of a sleep's lateness †", 'sleeps', ['100k-asleep', 'p99 ms']],
      ['Rate with 1,000,000 waiting workflows ÷ with none †', 'waiting', ['1m-waiting', RATE], ['none', RATE]],
      ['10,000 children ÷ the same requests submitted †', 'children', ['10k-children', RATE], ['10k-submitted', RATE]],
    ]),
};
