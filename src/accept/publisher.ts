import type { Postgres } from '../adapters/postgres/postgres.js';
import type { App } from '../define/app.js';
import { isBatched } from '../define/kinds.js';
import { Batcher } from '../flow/batcher.js';
import type { NewRequest } from '../request/stored.js';
import type { LocalWorker } from '../schedule/local-worker.js';
import { makeHeadsDue } from '../settle/lines-sql.js';
import type { FailureStreak, Streaks } from '../telemetry/failure-streak.js';
import type { Meter } from '../telemetry/meter.js';
import type { Route } from './route.js';
import type { Outgoing, Transport } from './transports/transport.js';

const BATCH = 1024;
const MAX_WAITING = 20_000;
const MESSAGE_BYTES = 4096;
const LONGEST_BURST_MS = 1000;

/** Tells workers of recorded requests. It is only a short cut: the sweeper finds whatever it fails to pass on. */
export class Publisher implements Route {
  private readonly batches: Batcher<NewRequest, undefined>;
  private readonly streak: FailureStreak;
  private burstReadAt = 0;

  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly transport: Transport | undefined,
    private readonly localWorker: LocalWorker,
    private readonly meter: Meter,
    streaks: Streaks,
  ) {
    const pause = { baseMs: 250, maxMs: 5000 };
    this.streak = streaks.open({ loop: 'publisher', warning: 'publish failed; left to the sweeper', pause });
    const weigh = ({ input }: NewRequest): number => Math.ceil(input.length / MESSAGE_BYTES);
    this.batches = new Batcher({ limit: BATCH, weigh }, (requests) => this.send(requests));
  }

  /** How long the sweeper should leave a request that is recorded now to its message. */
  get dueInMs(): number {
    const passedOn = this.transport ? this.transport.available : this.localWorker.isWorking();
    return passedOn && this.streak.pauseLeftMs() === 0 ? this.postgres.leaseMs : 0;
  }

  publish(request: NewRequest): void {
    if (request.dueInMs === 0) return;
    const staysHere = !this.transport || (!request.runAt && this.mayHandOver(request));
    if (staysHere) {
      this.meter.tookShortPath('handed_over');
      this.localWorker.offer(request, true);
    } else if (this.batches.backlog < MAX_WAITING) void this.batches.add(request);
  }

  async close(): Promise<void> {
    await this.batches.drained();
    await this.transport?.close();
  }

  /** Newer requests must not overtake a burst that is still in the queue. It is given a millisecond for each request. */
  private mayHandOver(request: NewRequest): boolean {
    if (!this.localWorker.isWorking()) return false;
    const now = performance.now();
    if (this.localWorker.takesOver(request)) return now >= this.burstReadAt;
    this.burstReadAt = Math.min(Math.max(this.burstReadAt, now) + 1, now + LONGEST_BURST_MS);
    return false;
  }

  private async send(requests: NewRequest[]): Promise<undefined[]> {
    try {
      if (!this.transport?.available) throw new Error('The queue is not available.');
      await this.transport.publish(requests.map((request) => this.toOutgoing(request)));
      this.streak.succeeded();
    } catch (error) {
      this.streak.failed(error, { about: { count: requests.length } });
      const lines = requests.map(({ line }) => line);
      await this.postgres.query(makeHeadsDue(lines, 0)).catch(() => undefined);
    }
    return [];
  }

  private toOutgoing({ requestId, command, input, scope, runAt, trace, entity, seq }: NewRequest): Outgoing {
    return {
      envelope: {
        request_id: requestId,
        command,
        input: JSON.parse(input),
        ...(scope && { scope }),
        ...(runAt && { run_at: runAt.toISOString() }),
        ...(trace && { traceparent: trace }),
        recorded: true,
        seq,
      },
      key: entity ?? requestId,
      bytes: Buffer.byteLength(input),
      batched: isBatched(this.app.commands.get(command)),
    };
  }
}
