import fc from 'fast-check';
import { expect, test } from 'vitest';
import { defineApp } from '../../src/define/app.js';
import { groupOf } from '../../src/schedule/lane.js';
import { handler, transition } from '../support/pure.js';
import { LEASE_MS, ModelTable, type Row } from './model-table.js';
import { ModelWorker, SWEEP_MS, TICK_MS } from './model-worker.js';

// To search further: POLICY_SEED=1 POLICY_RUNS=2000 npx vitest run policy-properties
const seed = Number(process.env.POLICY_SEED ?? 20_261_227);
const numRuns = Number(process.env.POLICY_RUNS ?? 50);

const speed = fc.record({ slots: fc.integer({ min: 1, max: 4 }), runMs: fc.constantFrom(50, 100, 250, 500, 1000) });

/** Requests of one command, which go to its scopes in rotation. */
const stream = fc.record({
  command: fc.constantFrom('pay', 'pay', 'pay', 'mail', 'debit', 'credit'),
  firstScope: fc.nat(2),
  scopes: fc.constantFrom(1, 1, 1, 3, 12, 100),
  count: fc.constantFrom(1, 5, 40, 300),
  startTick: fc.nat(100),
  ticksApart: fc.constantFrom(0, 0, 1, 4),
  /** How many entities each scope has. With none, each request has a line of its own. */
  entities: fc.constantFrom(0, 0, 0, 1, 2),
  /** Its messages are lost, so only the sweeper finds it. */
  lost: fc.constantFrom(false, false, false, false, true),
});

const scenario = fc.record({
  pay: speed,
  mail: speed,
  batchMs: fc.constantFrom(50, 300),
  streams: fc.array(stream, { minLength: 1, maxLength: 5 }),
});
type Scenario = typeof scenario extends fc.Arbitrary<infer Value> ? Value : never;

function example(slots: number, runMs: number, ...streams: Partial<Scenario['streams'][number]>[]): [Scenario] {
  const usual = {
    command: 'pay',
    firstScope: 0,
    scopes: 1,
    count: 300,
    startTick: 0,
    ticksApart: 0,
    entities: 0,
    lost: false,
  };
  const speed = { slots, runMs };
  return [{ pay: speed, mail: speed, batchMs: 50, streams: streams.map((own) => ({ ...usual, ...own })) } as Scenario];
}

// Loads that chance makes too rarely for a short run.
const examples = [
  // A small scope behind a large one.
  example(1, 100, { ticksApart: 1 }, { firstScope: 1, count: 5, startTick: 100 }),
  // Steady arrivals in more scopes than the sweeper visits in a second.
  example(3, 500, { scopes: 12, ticksApart: 1 }),
  // Entities that always have more, and many followers, in a lane that overflows.
  example(3, 1000, { firstScope: 1, scopes: 12, startTick: 77, entities: 2 }, { count: 40, startTick: 91 }),
  // More transitions than their lane holds, and a handler behind them.
  example(1, 50, { command: 'debit', scopes: 3 }, { command: 'credit' }, { count: 5, startTick: 1 }),
];

/** Runs a scenario until every request has finished, and gives the first breach of each property. */
function breachesOf({ pay, mail, batchMs, streams }: Scenario) {
  const commands = [handler('pay', { concurrency: pay.slots }), handler('mail', { concurrency: mail.slots })];
  const app = defineApp({ name: 'shop', commands: [...commands, transition('debit'), transition('credit')] });
  // A lane is meant to hold two seconds of work, or 2,048 lines of transitions.
  const laneOf = ({ slots, runMs }, capacity = Math.ceil((slots * 2000) / runMs)) => ({ slots, runMs, capacity });
  const shared = laneOf({ slots: 2, runMs: batchMs }, 2048);
  const lanes = { pay: laneOf(pay), mail: laneOf(mail), debit: shared, credit: shared };

  const arrivals = streams
    .flatMap(({ command, firstScope, scopes, count, startTick, ticksApart, entities, lost }) => {
      // It takes thousands of transitions to fill their lane.
      const length = lanes[command] === shared && ticksApart === 0 && entities === 0 ? 16 * count : count;
      return Array.from({ length }, (_, index) => {
        const scope = `s${firstScope + (index % scopes)}`;
        const entity = entities > 0 && `${scope} e${Math.floor(index / scopes) % entities}`;
        return { at: (startTick + index * ticksApart) * TICK_MS, command, scope, entity, lost };
      });
    })
    .sort((a, b) => a.at - b.at);
  const groups = new Map(arrivals.map(({ command, scope }) => [groupOf(command, scope), lanes[command]]));

  /**
   * How long a request may be the oldest of its scope and command, and first in its line, before it starts. For each
   * group of its lane, that is one turn of the sweeper, and one run for itself and each of its scope's entities.
   * The size of no backlog counts.
   */
  const entities = Math.max(...streams.map((each) => each.entities));
  const mostWaitMs = new Map(
    Object.values(lanes).map((lane) => {
      const rivals = [...groups.values()].filter((each) => each === lane).length;
      const runMs = lane.runMs / lane.slots;
      return [lane, (rivals + 1) * (Math.max(SWEEP_MS, runMs) + (1 + entities) * runMs) + lane.runMs];
    }),
  );

  const breaches: Record<string, string> = {};
  let now = 0;
  const breach = (property: string, row: Row | string) => {
    breaches[property] ??=
      `at ${now} ms: ${typeof row === 'string' ? row : `${row.command.name} ${row.scope} #${row.seq}`}`;
  };
  const table = new ModelTable();
  const lostRows = new Set<Row>();
  const oldestSince = new Map<Row, number>();
  const lastStarted = new Map<string, number>();
  const runMs = Object.fromEntries(Object.entries(lanes).map(([name, lane]) => [name, lane.runMs]));
  const worker = new ModelWorker(app, table, runMs, (row) => {
    const ahead = [...(table.byLine.get(row.line) ?? [])].filter(({ seq }) => seq < row.seq);
    const isRunningElsewhere = [...worker.running].some(({ work }) => work.some(({ rows }) => rows.includes(ahead[0])));
    if (row.running || ahead.some(({ running }) => !running) || (ahead[0] && isRunningElsewhere))
      breach('order per entity', row);
    row.running = true;
    const group = groupOf(row.command.name, row.scope);
    // An entity's requests that came within the lease of a lost one are older than it.
    const oldest = row.shared && lostRows.size > 0 && oldestOf(table.byGroup.get(group));
    if (oldest && lostRows.has(oldest) && row.readyAt < oldest.waitsSince) oldestSince.delete(oldest);
    // A request may pass one that waits for its entity, or whose message was lost.
    if (row.shared || lostRows.has(row)) return;
    if (row.seq < (lastStarted.get(group) ?? 0)) breach('oldest first', row);
    lastStarted.set(group, row.seq);
  });

  /** Of the requests that are first in their lines. */
  function oldestOf(rows: Set<Row>) {
    let oldest: Row | undefined;
    for (const row of rows) {
      if (oldest && oldest.waitsSince <= row.readyAt) break;
      if (row.running || (oldest && oldest.waitsSince <= row.waitsSince)) continue;
      if (table.head(row.line) === row) oldest = row;
    }
    return oldest;
  }

  const idleSince = new Map<object, number>();
  function watch() {
    const wantedSince = new Map<object, number>();
    for (const rows of table.byGroup.values()) {
      const oldest = oldestOf(rows);
      if (!oldest || oldest.knownAt > now) continue;
      const lane = lanes[oldest.command.name];
      if (!oldestSince.has(oldest)) oldestSince.set(oldest, now);
      // A delivery names the lane of its own command, and its line may have another at its head.
      if ((worker.lines.get(oldest.line)?.command ?? oldest.command) !== oldest.command) oldestSince.set(oldest, now);
      wantedSince.set(lane, Math.min(wantedSince.get(lane) ?? now, oldestSince.get(oldest)));
      if (now - oldestSince.get(oldest) > mostWaitMs.get(lane)) breach('nobody starves', oldest);
    }
    for (const [name, lane] of Object.entries(lanes)) {
      const busy = [...worker.running].filter(({ batch }) => lanes[batch.runs[0].ready.command.name] === lane);
      if (busy.length > lane.slots) breach('bounded memory', `${name} runs ${busy.length}`);
      if (busy[0]?.batch.lane.length > 3 * lane.capacity + 64) breach('bounded memory', `${name} holds too much`);
      if (busy.length === lane.slots) idleSince.delete(lane);
      else if (!idleSince.has(lane)) idleSince.set(lane, now);
      // A sweep and a lock take a tick each.
      else if (now - Math.max(idleSince.get(lane), wantedSince.get(lane) ?? now) > 2 * TICK_MS)
        breach('no idle slot', name);
    }
  }

  for (let seq = 0; (seq < arrivals.length || table.byLine.size > 0) && !breaches['nobody starves']; now += TICK_MS) {
    for (; arrivals[seq]?.at <= now; seq++) {
      const { command, scope, entity, lost } = arrivals[seq];
      const [dueAt, knownAt] = [now + LEASE_MS, now + LEASE_MS + SWEEP_MS];
      const [line, own] = [entity || String(seq), app.commands.get(command)];
      const times = { readyAt: now, dueAt, knownAt, waitsSince: lost ? dueAt : now };
      const row = { seq, line, command: own, scope, shared: !!entity, running: false, ...times };
      table.insert(row);
      if (lost) lostRows.add(row);
      else worker.deliveries.push(row);
    }
    worker.tick(now);
    watch();
  }
  if (table.byLine.size > 0) return breaches;
  for (const end = now + 4 * SWEEP_MS; now < end; now += TICK_MS) worker.tick(now);
  const { backlogs } = worker.policy;
  if (backlogs.any || [...groups.keys()].some((group) => backlogs.hasGroup(group)))
    breach('bounded memory', 'a backlog is remembered after it has gone');
  return breaches;
}

test(`nobody starves, order holds, the oldest goes first, memory is bounded and no slot idles (seed ${seed})`, () => {
  fc.assert(
    fc.property(scenario, (each) => void expect(breachesOf(each)).toEqual({})),
    { seed, numRuns, examples, includeErrorInReport: true },
  );
}, 60_000);
