import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../support/until.js';
import type { Callers } from './callers.js';
import { type Input, type Intent, isFinal, type Kind, keyOf } from './checker/evidence.js';
import type { Dice } from './dice.js';
import { ACCOUNTS, newIntent, PROBE_ACCOUNTS, type Route, SCOPES } from './load.js';
import { LEASE_MS, PARTITIONS, type Stage, WORKERS } from './stage.js';

const patiently = { timeoutMs: 60_000 };
const BURST = 200;
// Throttled handlers would wait behind their throttle's backlog before they could be held.
const HELD_KINDS: Kind[] = ['handler.plain', 'handler.plain', 'workflow.keyed', 'workflow.keyed'];

/** Times recovery with requests of its own, which the checker judges like the rest. */
export class Stopwatch {
  #probes = 0;

  constructor(
    private readonly stage: Stage,
    private readonly callers: Callers,
  ) {}

  /** How long it takes until new requests have finished through each API, the BullMQ queue and every partition. */
  async untilWorkFlows(): Promise<number> {
    const startedAt = performance.now();
    const routes: Route[] = ['http', 'http', 'bullmq', ...Array<Route>(PARTITIONS).fill('kafka')];
    const finishing = routes.map(async (route, index) => {
      const intent = this.#send(route, index, 'transition', { amount: 50 });
      const finished = async (): Promise<boolean> => {
        await this.callers.lookUp(intent, index % 2, 1000);
        return intent.answers.some(({ status }) => isFinal(status));
      };
      await until(finished, { what: `work to flow through ${route}`, ...patiently });
    });
    await Promise.all(finishing);
    return performance.now() - startedAt;
  }

  /** Kills a worker that is inside handlers or workflows, and gives the time until the last of them runs elsewhere. */
  async killAndTime(dice: Dice): Promise<number> {
    const { provider } = this.stage;
    const [lingerMs, chosen] = [dice.between(0, 1.2 * LEASE_MS), dice.between(0, HELD_KINDS.length - 1)];
    const runs = new Map<string, { pid: number; at: number }[]>();
    let release = (): void => {};
    const released = new Promise<void>((resolve) => (release = resolve));
    provider.onHold = (key, pid) => {
      runs.set(key, [...(runs.get(key) ?? []), { pid, at: performance.now() }]);
      return released;
    };
    try {
      const keys = HELD_KINDS.map((kind, index) =>
        keyOf(this.#send('http', index, kind, { amount: 1, to: 2, plant: 'hold' })),
      );
      await until(() => keys.every((key) => runs.has(key)), { what: 'the held requests to start', ...patiently });
      await sleep(lingerMs);
      const holder = (key = ''): number | undefined => runs.get(key)?.at(-1)?.pid;
      const pid = holder(keys[chosen]);
      const orphans = keys.filter((key) => holder(key) === pid);
      const victim = this.stage.member(WORKERS.find((name) => this.stage.member(name).child?.pid === pid));
      const killedAt = performance.now();
      await victim.kill();
      release();
      const resumedAt = (key: string): number =>
        runs.get(key)?.find((run) => run.at > killedAt && run.pid !== pid)?.at ?? Number.NaN;
      const what = "a killed worker's requests to run elsewhere";
      const last = until(() => Math.max(...orphans.map(resumedAt)), { what, ...patiently });
      return (await last.finally(() => victim.start())) - killedAt;
    } finally {
      release();
      provider.onHold = undefined;
    }
  }

  /** So that a worker which is frozen next wakes in the middle of work that a rival has taken over. */
  sendSlowWorkflows(): void {
    for (let index = PROBE_ACCOUNTS / 2; index < PROBE_ACCOUNTS; index++) {
      this.#send('http', index, 'workflow.keyed', { amount: 1, plant: 'slow' });
    }
  }

  /** The lines that a takeover or a sweep brings are not read ahead, so faults can keep a whole burst off that path. */
  sendBurst(): void {
    for (let index = -BURST; index < 0; index++) this.#send('submit', index, 'handler.plain', { amount: 1 });
  }

  /** A backlog keeps requests off the path of one commit, and on a slow machine the load is never without one. */
  async executeInTurn(): Promise<void> {
    for (let index = 0; index < PROBE_ACCOUNTS; index++) {
      const intent = this.#newProbe(index, 'transition', { amount: 50 });
      await this.callers.act({ intent, verb: 'execute', api: index % 2 });
    }
  }

  #send(verb: Route, index: number, kind: Kind, input: Omit<Input, 'account'>): Intent {
    const intent = this.#newProbe(index, kind, input);
    void this.callers.act({ intent, verb, api: Math.abs(index) % 2 });
    return intent;
  }

  #newProbe(index: number, kind: Kind, input: Omit<Input, 'account'>): Intent {
    const account = ACCOUNTS - PROBE_ACCOUNTS + index;
    return newIntent(SCOPES[0] as string, `probe${this.#probes++}`, kind, { account, ...input });
  }
}
