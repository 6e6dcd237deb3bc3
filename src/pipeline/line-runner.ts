import type { Command } from '../app/definition.js';
import { pause } from '../flow/deadline.js';
import { Slots } from '../flow/slots.js';
import { isInterruption } from '../postgres/faults.js';
import type { Postgres } from '../postgres/postgres.js';
import { describeError, type Logger, stackFrames } from '../request/log.js';
import type { Claimer } from './claim.js';
import type { Executor, Run } from './run.js';
import type { Settler } from './settle.js';
import { Stopped } from './user-code.js';
import { reschedule } from './verdicts.js';

const RETRY_MS = 250;
// Left to recording, look-ups and the sweeper, whatever the handlers do.
const RESERVED_CONNECTIONS = 2;

/** Takes runs through claim and execution, and sees them through a short outage. */
export class LineRunner {
  private readonly connections: Slots;

  constructor(
    private readonly postgres: Postgres,
    private readonly claimer: Claimer,
    private readonly settler: Settler,
    private readonly executors: Partial<Record<Command['kind'], Executor>>,
    private readonly log: Logger,
  ) {
    this.connections = new Slots(Math.max(1, postgres.driver.size - RESERVED_CONNECTIONS));
  }

  /** Never throws. `false` means that the lines were not dealt with, and are left to the sweeper. */
  async run(runs: Run[], cutOff: AbortSignal): Promise<boolean> {
    let finished = false;
    try {
      await this.connections.hold(() => this.persist(() => this.execute(runs, cutOff), cutOff));
      finished = true;
    } catch (error) {
      this.reportFault(error);
    }
    const unused = runs.flatMap(({ claimed = [], done }) => (done < claimed.length ? claimed : []));
    if (unused.length > 0) {
      // Left to expire, these claims would count as crashes.
      const giveBack = (): Promise<void> => this.settler.conclude(unused.map((request) => reschedule(request)));
      await this.persist(giveBack, cutOff).catch((error) => this.reportFault(error));
    }
    return finished;
  }

  private async execute(runs: Run[], cutOff: AbortSignal): Promise<void> {
    cutOff.throwIfAborted();
    const unclaimed = runs.filter(({ ticket, claimed }) => ticket.overdue && !claimed);
    // Waits for all, so that no claim is committed after we have looked for unused ones.
    for (const claim of await Promise.allSettled(unclaimed.map((run) => this.claimer.claim(run)))) {
      if (claim.status === 'rejected') throw claim.reason;
    }
    const runnable = runs.filter(({ limit }) => limit > 0);
    if (runnable[0]) await this.executors[runnable[0].ticket.command.kind]?.run(runnable);
  }

  /** Trying again is safe even after a commit whose reply was lost, since each try reads the line under its lock. */
  private async persist(work: () => Promise<void>, cutOff: AbortSignal): Promise<void> {
    for (let deadline: number | undefined; ; ) {
      try {
        return await work();
      } catch (error) {
        deadline ??= performance.now() + this.postgres.leaseMs;
        if (!isInterruption(error) || cutOff.aborted || performance.now() > deadline) throw error;
        await pause(RETRY_MS * (0.5 + Math.random()));
      }
    }
  }

  private reportFault(error: unknown): void {
    if (error instanceof Stopped) return;
    const stack = isInterruption(error) ? undefined : stackFrames(error);
    this.log.warn({ error: describeError(error), stack }, 'could not finish a run; left to the sweeper');
  }
}
