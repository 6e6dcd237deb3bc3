import type { Postgres } from '../adapters/postgres/postgres.js';
import type { App } from '../define/app.js';
import { hasSteps } from '../define/kinds.js';
import { pause } from '../flow/deadline.js';
import { Wakeup } from '../flow/wakeup.js';
import type { FailureStreak, Streaks } from '../telemetry/failure-streak.js';
import { takeDue } from './due-sql.js';
import type { Group } from './lane.js';
import { groupOf } from './lane.js';
import type { Notices } from './notices.js';
import type { AdmissionPolicy } from './policy.js';
import { SWEEP_PAGE } from './policy.js';
import type { Scheduler } from './scheduler.js';
import { findDueScopes } from './scopes-sql.js';
import type { Supersessions } from './supersessions.js';

const IDLE_MS = 250;
const BUSY_MS = 10;
const MOST_REMEMBERED = 10_000;

/** Finds what is due: backlogs, retries, delays, lost messages and dead workers' requests. It needs no leader and no broker. */
export class Sweeper {
  private readonly wakeup = new Wakeup();
  private readonly hasWorkflows: boolean;
  private nextSweepAt = 0;
  private lastRegularAt = 0;
  /** The groups whose last turn met requests that only wait behind others. */
  private readonly metFollowers = new Set<Group>();
  /** By command, the scope that had the last turn. */
  private readonly searchedUpTo = new Map<string, string | null>();
  private readonly streak: FailureStreak;

  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly policy: AdmissionPolicy,
    private readonly scheduler: Scheduler,
    private readonly notices: Notices,
    private readonly supersessions: Supersessions,
    streaks: Streaks,
  ) {
    this.hasWorkflows = [...app.commands.values()].some(hasSteps);
    const pause = { baseMs: IDLE_MS, maxMs: 2000 };
    this.streak = streaks.open({ loop: 'sweeper', warning: 'cannot sweep; trying again', pause, unreadyAfter: 3 });
  }

  /** Brings the next sweep forward, for a request that this process has just made due. */
  readonly sweepWithin = (ms: number): void => {
    const at = performance.now() + ms + 1;
    if (at >= this.nextSweepAt) return;
    this.nextSweepAt = at;
    this.wakeup.notify();
  };

  /** Has it look whether the policy wants a backlog refilled. */
  readonly reconsider = this.wakeup.notify;

  async run(stopping: AbortSignal): Promise<void> {
    stopping.addEventListener('abort', this.wakeup.notify);
    while (!stopping.aborted) {
      const leftMs = this.nextSweepAt - performance.now();
      try {
        if (leftMs <= 0) await this.sweepAll();
        else if (!this.policy.backlogs.any) await this.wakeup.wait(Math.ceil(leftMs));
        else {
          await this.wakeup.wait(Math.min(Math.ceil(leftMs), BUSY_MS));
          if (!stopping.aborted) await this.sweep(this.policy.sweepQuota('refill'));
        }
      } catch (error) {
        await pause(this.streak.failed(error), stopping);
      }
    }
  }

  private async sweepAll(): Promise<void> {
    const now = performance.now();
    this.nextSweepAt = now + Math.min(IDLE_MS, this.postgres.leaseMs / 4);
    const isRegular = now - this.lastRegularAt >= IDLE_MS;
    if (isRegular) this.lastRegularAt = now;
    if (await this.supersessions.apply()) this.sweepWithin(BUSY_MS);
    if (this.hasWorkflows && (await this.notices.deliver())) this.sweepWithin(BUSY_MS);
    await this.sweep(this.policy.sweepQuota(isRegular ? 'regular' : 'prompt'));
    this.streak.succeeded();
  }

  /** Chooses scopes first, and then their rows. */
  private async sweep(quota: Map<string, number>): Promise<void> {
    if (quota.size === 0) return;
    const { app, postgres, policy } = this;
    const found = await findDueScopes(postgres, app.name, quota, this.searchedUpTo);
    const portions = found.flatMap(({ command, scopes, after, cutShort }) => {
      const own = policy.portions(command, quota.get(command) as number, scopes);
      this.searchedUpTo.set(command, after);
      policy.backlogs.noteCommand(command, cutShort || own.length < scopes.length);
      return own;
    });
    if (portions.length === 0) return;
    // Thousands of followers may be due ahead of the next head, and a slow command has room for only a few.
    const withFollowers = portions.filter(({ command, scope }) => this.metFollowers.delete(groupOf(command, scope)));
    const extraRows = withFollowers.length > 0 ? Math.ceil(SWEEP_PAGE / portions.length) : 0;
    const due = await takeDue(postgres, app.name, { portions, extraRows, leaseMs: postgres.leaseMs });
    if (this.metFollowers.size > MOST_REMEMBERED) this.metFollowers.clear();
    for (const request of due) {
      const { command, scope, follower, untried, more } = request;
      policy.backlogs.noteGroup(command, scope, more);
      if (more) policy.backlogs.noteCommand(command, true);
      if (follower) this.metFollowers.add(groupOf(command, scope));
      else this.scheduler.offer(request, { claimFirst: !untried, swept: true });
    }
  }
}
