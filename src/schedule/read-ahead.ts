import type { Queryable } from '../adapters/postgres/driver.js';
import { traitsOf } from '../define/kinds.js';
import type { Line } from '../request/identity.js';
import type { PendingRequest } from '../request/stored.js';
import { readHeads } from '../settle/lines-sql.js';
import type { Meter } from '../telemetry/meter.js';
import type { Lane } from './lane.js';
import type { ReadyLine } from './ready-line.js';

/** A handler starts on a head that was read at most this long ago. Its writes commit only if that is still the head. */
export const READ_AHEAD_MS = 100;
const MOST_LINES = 48;
// Fewer lines save less than their read costs.
const LEAST_LINES = 6;

interface Read {
  readonly askedAt: number;
  readonly requests: PendingRequest[];
}

/** Reads the heads of waiting lines in batches, so that a handler need not wait for the opening of its transaction. */
export class ReadAhead {
  private readonly byLane = new Map<Lane, Map<Line, Read>>();

  constructor(
    private readonly postgres: Queryable,
    private readonly meter: Meter,
  ) {}

  /** Gives the first requests of a line that is about to run, if they are at hand, and reads on for the lines behind it. */
  take(lane: Lane, ready: ReadyLine): PendingRequest[] | undefined {
    if (!mayStartUnchecked(ready)) return undefined;
    const reads = this.byLane.get(lane) ?? new Map<Line, Read>();
    this.byLane.set(lane, reads);
    const oldest = performance.now() - READ_AHEAD_MS;
    for (const [line, { askedAt }] of reads) {
      if (askedAt >= oldest) break;
      reads.delete(line);
    }
    const read = reads.get(ready.line);
    reads.delete(ready.line);
    if (reads.size < LEAST_LINES && lane.length >= LEAST_LINES) this.readOn(lane, reads);
    if (!read?.requests.length) return undefined;
    this.meter.tookShortPath('read_ahead');
    return read.requests;
  }

  private readOn(lane: Lane, reads: Map<Line, Read>): void {
    const next = lane.startingWithin(READ_AHEAD_MS / 2, MOST_LINES);
    const lines = next.filter((ready) => mayStartUnchecked(ready) && !reads.has(ready.line)).map(({ line }) => line);
    if (lines.length < LEAST_LINES) return;
    const askedAt = performance.now();
    const asked = new Map(lines.map((line): [Line, Read] => [line, { askedAt, requests: [] }]));
    for (const [line, read] of asked) reads.set(line, read);
    // If this fails, each line is opened in the ordinary way, which reports the fault.
    readHeads(this.postgres, lines).then(
      (found) => {
        for (const request of found) asked.get(request.line)?.requests.push(request);
      },
      () => undefined,
    );
  }
}

/** A line that another process may have, or whose run needs a claim, a turn or a look for a later request, is opened first. */
function mayStartUnchecked({ command, claimFirst, ignoreLock }: ReadyLine): boolean {
  const traits = traitsOf(command);
  const isPlain = traits.runs === 'in-transaction' && !traits.batched && !command.throttle && !command.supersedes;
  return isPlain && !claimFirst && !ignoreLock;
}
