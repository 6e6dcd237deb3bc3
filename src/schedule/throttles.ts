import type { Postgres } from '../adapters/postgres/postgres.js';
import type { App } from '../define/app.js';
import type { Throttle } from '../define/definition.js';
import { hasSteps } from '../define/kinds.js';
import type { TurnAnswer, TurnSource } from '../execute/turn.js';
import { Batcher } from '../flow/batcher.js';
import type { Line } from '../request/identity.js';
import type { Logger } from '../request/log.js';
import type { Streaks } from '../telemetry/failure-streak.js';
import type { AdmissionPolicy } from './policy.js';
import type { LineName, ReadyLine } from './ready-line.js';
import { ThrottleGate } from './throttle-gate.js';
import { throttleHeads } from './turns-sql.js';

const WARN_EVERY_MS = 60_000;

interface OwnParts {
  gate: ThrottleGate;
  /** Takes the lines whose heads are to wait for the throttle. */
  waiting: Batcher<Line, undefined>;
}

/** Gives the turns of the app's throttles to this process's runs. Their state is in Postgres, and not in Redis. */
export class Throttles implements TurnSource {
  private readonly byName = new Map<string, OwnParts>();
  private working = false;
  private warnedAt = Number.NEGATIVE_INFINITY;

  constructor(
    app: App,
    postgres: Postgres,
    policy: AdmissionPolicy,
    offer: (line: LineName, hints: Partial<ReadyLine>) => void,
    isHere: (line: Line) => boolean,
    streaks: Streaks,
    private readonly log: Logger,
  ) {
    if (app.throttles.size === 0) return;
    const pause = { baseMs: 100, maxMs: 2000 };
    const streak = streaks.open({
      loop: 'throttles',
      warning: 'cannot take turns; trying again',
      pause,
      unreadyAfter: 3,
    });
    for (const [name, throttle] of app.throttles) {
      const gate = new ThrottleGate(app, throttle, postgres, streak, {
        woken: (line, tried) => offer(line, { hasTurn: true, claimFirst: tried }),
        roomFor: (command) => policy.roomForTurns(command),
        isHere,
        heldBack: (worker) => this.warnOfOlderWorker(name, worker),
      });
      const handlers = [...app.commands.values()].filter((each) => each.throttle?.name === name && !hasSteps(each));
      const commands = handlers.map((command) => command.name);
      const waiting = new Batcher<Line, undefined>({ limit: 1024 }, async (lines) => {
        // A request that this misses is still due, so the sweeper brings it again.
        await throttleHeads(postgres, name, commands, lines).catch(() => undefined);
        gate.roundWithin(0);
        return [];
      });
      this.byName.set(name, { gate, waiting });
    }
  }

  take({ name }: Throttle, { line, scope }: Pick<LineName, 'line' | 'scope'>, ahead = false): Promise<TurnAnswer> {
    // A process with no worker wakes nobody, so its callers could not get behind those who wait.
    return (this.byName.get(name) as OwnParts).gate.take(line, scope, ahead || !this.working);
  }

  /** Has a handler's request wait in Postgres without a run, if its throttle is known to have no turn for it. */
  holdsBack({ command, line, scope, hasTurn }: ReadyLine): boolean {
    const own = command.throttle && !hasTurn && !hasSteps(command) && this.byName.get(command.throttle.name);
    if (!own || !this.working || !own.gate.isCrowded(line, scope)) return false;
    void own.waiting.add(line);
    return true;
  }

  /** Begins or stops waking the requests that wait in Postgres. */
  setWorking(working: boolean): void {
    this.working = working;
    for (const { gate } of this.byName.values()) gate.setWaking(working);
  }

  /** Looks for turns now, as it must when the testing kit has moved their times. */
  lookNow(): void {
    for (const { gate } of this.byName.values()) gate.roundWithin(0);
  }

  get hasTurnsToReport(): boolean {
    return [...this.byName.values()].some(({ gate }) => gate.hasTurnsToReport);
  }

  /** Resolves once every turn of this process has ended, and Postgres has been told. */
  async idle(): Promise<void> {
    await Promise.all([...this.byName.values()].map(({ gate, waiting }) => waiting.drained().then(() => gate.idle())));
  }

  private warnOfOlderWorker(throttle: string, worker: string): void {
    if (performance.now() - this.warnedAt < WARN_EVERY_MS) return;
    this.warnedAt = performance.now();
    this.log.warn({ throttle, worker }, 'throttled work is held back until no worker of release 0.1 is live');
  }
}
