import type { Postgres } from '../adapters/postgres/postgres.js';
import type { Locks } from '../adapters/redis/locks.js';
import { Batcher } from '../flow/batcher.js';
import { groupBy } from '../flow/lists.js';
import type { Line } from '../request/identity.js';
import { makeHeadsDue } from '../settle/lines-sql.js';
import { leaveHeads } from './due-sql.js';
import type { FailedRuns } from './failed-runs.js';
import { readyHeads } from './heads-sql.js';
import type { LineHead } from './ready-line.js';

// Handlers end one by one, and two round trips for each would cost a third of their rate.
const GAP_MS = 10;
const BUSY_GAP_MS = 50;
// Pauses are rounded up to this, so that many lines share a statement.
const PAUSE_STEP_MS = 250;

interface Release {
  lines: Line[];
  locked: boolean;
  readHeads: boolean;
}

/** The ways in which this process lets go of a line. None of them throws: due times cover whatever fails. */
export class LineReleases {
  private readonly releases: Batcher<Release, Map<Line, LineHead>>;
  private readonly handBacks: Batcher<Line, undefined>;
  private readonly leavings: Batcher<Line, undefined>;

  constructor(
    postgres: Postgres,
    private readonly locks: Locks | undefined,
    private readonly failedRuns: FailedRuns,
    /** Is called once lines have been left in Postgres. */
    onLeft: () => void,
  ) {
    // One batch at a time, so that older requests come due first.
    this.leavings = new Batcher({ limit: 2048, gapMs: GAP_MS }, async (lines) => {
      await postgres.query(leaveHeads(lines)).catch(() => undefined);
      onLeft();
      return [];
    });
    const weigh = ({ lines }: Release): number => lines.length;
    this.releases = new Batcher(
      { limit: 1024, parallel: 2, gapMs: GAP_MS, busyGapMs: BUSY_GAP_MS, weigh },
      async (groups) => {
        await locks?.release(groups.flatMap(({ lines, locked }) => (locked ? lines : [])));
        const wanted = groups.flatMap(({ lines, readHeads }) => (readHeads ? lines : []));
        const found = wanted.length > 0 ? await readyHeads(postgres, wanted).catch(() => []) : [];
        const heads = new Map(found.map((head) => [head.line, head]));
        return groups.map(() => heads);
      },
    );
    this.handBacks = new Batcher({ limit: 1024 }, async (lines) => {
      const byPause = groupBy(lines, (line) => Math.ceil(failedRuns.pauseLeftMs(line) / PAUSE_STEP_MS) * PAUSE_STEP_MS);
      for (const [inMs, own] of byPause) await postgres.query(makeHeadsDue(own, inMs)).catch(() => undefined);
      return [];
    });
  }

  /** A worker that found one of these lines locked has left its request to us, so the heads are read after the unlock. */
  unlockAndReadHeads(lines: Line[]): Promise<Map<Line, LineHead>> {
    return this.release(lines, true);
  }

  readHeads(lines: Line[]): Promise<Map<Line, LineHead>> {
    return this.releases.add({ lines, locked: false, readHeads: true });
  }

  async unlock(lines: Line[]): Promise<void> {
    await this.release(lines, false);
  }

  /** Makes the line due, so that any worker's sweeper can take it. After a failed run, that is after a pause. */
  handBack(line: Line): void {
    void this.handBacks.add(line);
  }

  /** Hands back a line that this process had no room for, and has not run. */
  leave(line: Line): Promise<void> {
    return (this.failedRuns.pauseLeftMs(line) > 0 ? this.handBacks : this.leavings).add(line);
  }

  async drained(): Promise<void> {
    await Promise.all([this.handBacks.drained(), this.leavings.drained()]);
  }

  private async release(lines: Line[], readHeads: boolean): Promise<Map<Line, LineHead>> {
    for (const line of lines) this.locks?.stopRenewing(line);
    return lines.length > 0 ? this.releases.add({ lines, locked: true, readHeads }) : new Map();
  }
}
