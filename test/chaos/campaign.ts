import { setTimeout as sleep } from 'node:timers/promises';
import { Callers } from './callers.js';
import { check } from './checker/check.js';
import type { Report } from './checker/evidence.js';
import { Dice } from './dice.js';
import { BACKLOG, comeToRest, gather } from './gather.js';
import { planLoad } from './load.js';
import { Paths } from './paths.js';
import { Producers } from './producers.js';
import { Stopwatch } from './recovery.js';
import { type Planned, planFaults, type Size, Turns } from './schedule.js';
import { Stage } from './stage.js';
import type { Patch } from './subject/product.js';
import { Tally } from './tally.js';

export interface CampaignOptions extends Size {
  /** The most new requests in a second. */
  rate?: number | undefined;
  patches?: Patch[];
  fsync?: boolean | undefined;
  /** Runs the product from a bundle, which starts sooner than the package as it is shipped. */
  bundled?: boolean;
  logFile?: string | undefined;
  onProgress?: (line: string) => void;
}

const TICK_MS = 40;
const WATCH_MS = 500;
const SCRAPE_MS = 4000;
// The load waits while this much is unanswered or unfinished, and so do the faults, which follow the load.
const MOST_OPEN = 1500;
const MOST_UNFINISHED_FAULTS = 20;
// The load slows down to leave this long for each fault that is still to come, so that none meets an idle system.
const FAULT_SECONDS = 0.7;
const STUCK_MS = 120_000;
// Workers that are this short of CPU would never use what they read ahead. An older read is also a harder test of its check.
const STALER_READS: Patch = {
  under: 'esm/schedule/read-ahead.js',
  find: 'READ_AHEAD_MS = 100',
  put: 'READ_AHEAD_MS = 3000',
};

export async function runCampaign(options: CampaignOptions): Promise<Tally> {
  const startedAt = performance.now();
  const tally = new Tally();
  const report: Report = (rule, subject, detail) => void tally.violations.push({ rule, subject, detail });
  const stage = new Stage(report, options.logFile, options.fsync);
  try {
    await stage.open([STALER_READS, ...(options.patches ?? [])], options.bundled);
    await new Campaign(options, stage, tally, report).run();
  } finally {
    await stage.close();
  }
  tally.seconds = (performance.now() - startedAt) / 1000;
  return tally;
}

class Campaign {
  readonly #producers: Producers;
  readonly #callers: Callers;
  readonly #stopwatch: Stopwatch;
  readonly #faults: Planned[];
  readonly #paths = new Paths();
  readonly #turns = new Turns();
  readonly #active = new Set<Planned>();
  #sent = 0;
  #begun = 0;
  #backlog = 0;
  #phase = 'sending';

  constructor(
    private readonly options: CampaignOptions,
    private readonly stage: Stage,
    private readonly tally: Tally,
    private readonly report: Report,
  ) {
    this.#producers = stage.own(new Producers(stage));
    this.#callers = stage.own(new Callers(stage, this.#producers));
    this.#stopwatch = new Stopwatch(stage, this.#callers);
    this.#faults = planFaults(options);
  }

  async run(): Promise<void> {
    const { stage, tally } = this;
    const watching = setInterval(() => this.#watch(), WATCH_MS);
    const scrape = (): Promise<unknown> =>
      Promise.all([...stage.members.values()].map((each) => this.#paths.read(each)));
    const scraping = setInterval(scrape, SCRAPE_MS);
    try {
      const fromMs = Date.now();
      void this.#callers.keepCollecting();
      await this.#send();
      await this.#turns.ended();
      const period = { fromMs, untilMs: Date.now() };
      this.#phase = 'draining';
      for (const { place } of stage.members.values()) place.wires.postgres.restore();
      const rest = (): Promise<string | undefined> => comeToRest(stage, this.#callers, this.#producers, period);
      let left = await rest();
      if (!left) {
        await this.#stopwatch.executeInTurn();
        this.#stopwatch.sendBurst();
        left = await rest();
      }
      if (left) this.report('stuck', 'after the last fault', `this was left: ${left}`);
      this.#phase = 'checking';
      const evidence = await gather(stage, this.#callers, period);
      tally.violations = tally.violations.concat(check(evidence));
      await scrape();
      tally.count(evidence, this.#callers, this.#paths);
      const purged = await stage.pool.query('select count(expired_at)::int from onceward.keys');
      tally.countPurged(purged.rows[0].count);
      this.#watch();
    } finally {
      clearInterval(watching);
      clearInterval(scraping);
    }
  }

  async #send(): Promise<void> {
    const { seed, requests, rate = 1000 } = this.options;
    const load = planLoad(seed, requests);
    let allowance = 0;
    let movedAt = performance.now();
    for (let tickAt = movedAt; this.#sent < requests || this.#begun < this.#faults.length; await sleep(TICK_MS)) {
      const now = performance.now();
      const seconds = Math.min(now - tickAt, 5 * TICK_MS) / 1000;
      tickAt = now;
      this.#beginFaults();
      if (this.#callers.open + this.#producers.waiting + this.#backlog > MOST_OPEN) {
        if (now - movedAt < STUCK_MS) continue;
        return this.report('stuck', 'under load', `nothing could be sent for ${STUCK_MS} ms`);
      }
      movedAt = now;
      const faultsLeft = this.#faults.length - this.#begun + this.#turns.size;
      allowance +=
        seconds * Math.min(rate, Math.max(50, (requests - this.#sent) / (faultsLeft * FAULT_SECONDS + 0.01)));
      for (; allowance >= 1 && this.#sent < requests; allowance--, this.#sent++) {
        for (const action of load.next().value) void this.#callers.act(action);
      }
    }
  }

  #beginFaults(): void {
    while (this.#turns.size < MOST_UNFINISHED_FAULTS) {
      const fault = this.#faults[this.#begun];
      if (!fault || fault.after > this.#sent) return;
      const dice = new Dice(`fault ${this.options.seed} ${this.#begun++}`);
      this.#turns.add(fault, async () => {
        const note = (word: string): void =>
          this.stage.log([`campaign ${Date.now()} ${fault.name} ${fault.takes} ${word}`]);
        const overlaps = this.#active.size > 0;
        this.#active.add(fault);
        note('begins');
        try {
          if ((await this.#inflict(fault, dice)) !== false) this.tally.countFault(fault.name, overlaps);
        } catch (error) {
          this.report('stuck', fault.name, String(error));
        }
        note('ends');
        this.#active.delete(fault);
      });
    }
  }

  async #inflict(fault: Planned, dice: Dice): Promise<unknown> {
    const scene = { stage: this.stage, callers: this.#callers, producers: this.#producers, stopwatch: this.#stopwatch };
    if (!fault.timed) return fault.inflict(scene, dice);
    // So that what is timed is not recovery from an earlier fault.
    await this.#stopwatch.untilWorkFlows();
    if (fault.name === 'worker-killed') return this.tally.time(fault.name, await this.#stopwatch.killAndTime(dice));
    await fault.inflict(scene, dice);
    return this.tally.time(fault.name, await this.#stopwatch.untilWorkFlows());
  }

  #watch(): void {
    const { stage, options } = this;
    for (const member of stage.members.values()) member.watch();
    if (stage.pool.waitingCount === 0) {
      stage.pool.query(BACKLOG).then(
        ({ rows }) => (this.#backlog = rows[0].count),
        () => undefined,
      );
    }
    const active = [...this.#active].map(({ name, timed }) => (timed ? `${name} (timed)` : name)).join(' ');
    const faults = `${this.#begun - this.#turns.size}/${options.faults} faults`;
    const backlog = this.#backlog + this.#callers.open + this.#producers.waiting;
    options.onProgress?.(
      `${this.#phase}: ${this.#sent}/${options.requests} requests, ${faults}, ${backlog} open  ${active}`,
    );
  }
}
