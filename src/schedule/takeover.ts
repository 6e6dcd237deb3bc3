import type { Postgres } from '../adapters/postgres/postgres.js';
import type { Locks } from '../adapters/redis/locks.js';
import type { App } from '../define/app.js';
import type { Holder } from '../flow/holder.js';
import { chunks } from '../flow/lists.js';
import type { Logger } from '../request/log.js';
import { describeError } from '../request/log.js';
import type { LineReleases } from './line-releases.js';
import type { Scheduler } from './scheduler.js';
import { endClaimsAndFindLeased } from './takeover-sql.js';

const LOCKS_AT_ONCE = 2000;

/**
 * Takes on what dead workers had, before their leases end. A request's row does not say who has it, since that would
 * cost a write for each. Its lock in Redis does, and with no Redis every line that anybody may have is offered.
 */
export class Takeover {
  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly locks: Locks | undefined,
    private readonly scheduler: Scheduler,
    private readonly releases: LineReleases,
    /** Has the messages that the holders had taken, and not acknowledged, delivered again. */
    private readonly redeliver: (dead: Holder[]) => Promise<void>,
    private readonly log: Logger,
  ) {}

  /** Is told after each look which holders count as dead, and which of those are new. */
  noteDead(dead: Holder[], died: Holder[]): void {
    this.locks?.disregard(dead);
    if (died.length === 0 || !this.scheduler.working) return;
    Promise.all([this.takeLines(died), this.redeliver(died)]).then(
      ([lines]) => this.log.info({ workers: died.length, lines }, 'a worker has died; took over its requests'),
      (error: unknown) =>
        this.log.warn({ error: describeError(error) }, 'a worker has died; its requests wait for its lease'),
    );
  }

  private async takeLines(dead: Holder[]): Promise<number> {
    const { app, postgres, scheduler } = this;
    const leased = await endClaimsAndFindLeased(postgres, app.name, [...app.commands.keys()], dead, postgres.leaseMs);
    let taken = 0;
    for (const some of chunks(leased, LOCKS_AT_ONCE)) {
      const holders = await this.locks?.holders(some.map(({ line }) => line));
      for (const [index, name] of some.entries()) {
        const holder = holders?.[index];
        if (name.claimed || holder === undefined || (holder !== null && dead.includes(holder))) {
          taken++;
          scheduler.offer(name, { claimFirst: true, takenOverAt: performance.now() });
        } else if (holder === null && !scheduler.has(name.line)) {
          // It is most likely in the queue, but the worker may have died before it could lock or publish it.
          this.releases.handBack(name.line);
        }
      }
    }
    return taken;
  }
}
