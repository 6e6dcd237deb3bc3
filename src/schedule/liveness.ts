import type { ClientConfig } from 'pg';
import { DirectConnection } from '../adapters/postgres/direct-connection.js';
import { pause } from '../flow/deadline.js';
import type { Holder } from '../flow/holder.js';
import { Wakeup } from '../flow/wakeup.js';
import type { Logger } from '../request/log.js';
import type { FailureStreak, Streaks } from '../telemetry/failure-streak.js';
import { Deaths, GRACE_MS } from './deaths.js';
import { announceHolder, lookForHolders, removeHolders } from './liveness-sql.js';
import type { Takeover } from './takeover.js';

const LOOK_MS = GRACE_MS + 5;
// A worker that joins sends a notification, so one that is alone need hardly look.
const ALONE_MS = 30_000;

/**
 * Keeps a worker's liveness connection. The operating system closes it when the process dies, and not when the
 * process is slow, frozen or cut off. Each worker watches those of the others through its own.
 */
export class Liveness {
  private readonly wakeup = new Wakeup();
  private readonly streak: FailureStreak;

  constructor(
    private readonly app: string,
    private readonly holder: Holder,
    private readonly config: ClientConfig,
    private readonly leaseMs: number,
    private readonly takeover: Takeover,
    streaks: Streaks,
    private readonly log: Logger,
  ) {
    const warning = "cannot watch other workers, so a dead one's requests wait for its lease; trying again";
    this.streak = streaks.open({ loop: 'liveness', warning, pause: { baseMs: 50, maxMs: 4000 } });
  }

  /** `onTried` is called once others can see this worker, or a try at that has failed. */
  async run(stopping: AbortSignal, onTried: () => void): Promise<void> {
    stopping.addEventListener('abort', this.wakeup.notify);
    for (let afterOutage = false; !stopping.aborted; afterOutage = true) {
      const connection = new DirectConnection(this.config, Math.max(this.leaseMs, 10_000), this.wakeup.notify);
      let pauseMs = 0;
      try {
        if (!(await connection.open())) {
          this.log.info({ app: this.app }, 'behind a pooler, so the requests of a dead worker wait for its lease');
          return;
        }
        await announceHolder(connection, this.app, this.holder);
        onTried();
        await this.watch(connection, new Deaths(this.leaseMs, afterOutage), stopping);
        await removeHolders(connection, this.app, [this.holder]);
      } catch (error) {
        if (!stopping.aborted) pauseMs = this.streak.failed(error);
      } finally {
        onTried();
        await connection.close();
      }
      await pause(pauseMs, stopping);
    }
  }

  private async watch(connection: DirectConnection, deaths: Deaths, stopping: AbortSignal): Promise<void> {
    while (!stopping.aborted) {
      const sightings = await lookForHolders(connection, this.app, this.holder);
      const { dead, died, expired } = deaths.judge(sightings, performance.now());
      this.takeover.noteDead(dead, died);
      if (expired.length > 0) await removeHolders(connection, this.app, expired);
      this.streak.succeeded();
      await this.wakeup.wait(sightings.length > 0 ? LOOK_MS : ALONE_MS);
    }
  }
}
