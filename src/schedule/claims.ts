import { Outage } from '../adapters/postgres/faults.js';
import type { Postgres } from '../adapters/postgres/postgres.js';
import type { App } from '../define/app.js';
import { hasSteps } from '../define/kinds.js';
import type { Task } from '../execute/executor.js';
import { firstState } from '../execute/workflow/state.js';
import { Batcher } from '../flow/batcher.js';
import type { Clock } from '../flow/clock.js';
import type { Holder } from '../flow/holder.js';
import { tokenOf } from '../flow/holder.js';
import type { PendingRequest } from '../request/stored.js';
import type { Change } from '../settle/change.js';
import { contributionOf } from '../settle/change.js';
import { afterCrash, reschedule } from '../settle/rules.js';
import type { LineTransaction, Settler } from '../settle/settler.js';
import type { Meter } from '../telemetry/meter.js';
import type { Run } from './ready-line.js';
import type { Leading } from './runnable.js';
import { leadingRequests } from './runnable.js';

const LOCK_TIMEOUT_MS = 2000;

export type ClaimResult =
  /** There are no `requests` if the line has nothing to run. */
  | ({ kind: 'claimed' } & Leading)
  /** Another transaction has the line. */
  | { kind: 'contested' }
  /** The reply to the commit was lost. The requests must be given back, or the claim would count as a crash. */
  | { kind: 'unsure'; requests: PendingRequest[] };

/**
 * Commits "this worker is about to run these". A request that kills its process rolls its own attempt back,
 * so the claim that is left behind is the only trace by which it can be counted and, in the end, parked.
 */
export class Claimer {
  private readonly batches: Batcher<Run, ClaimResult>;

  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly settler: Settler,
    private readonly clock: Clock,
    private readonly meter: Meter,
    private readonly holder: Holder,
  ) {
    this.batches = new Batcher({ limit: 512, weigh: ({ limit }) => Math.max(limit, 2) }, (runs) => this.send(runs));
  }

  claim(run: Run): Promise<ClaimResult> {
    return this.batches.add(run);
  }

  private async send(runs: Run[]): Promise<ClaimResult[]> {
    const fence = tokenOf(this.holder);
    const lines = runs.map(({ ready, limit }) => ({ line: ready.line, limit, wait: false }));
    const asClaimed = (request: PendingRequest): PendingRequest => ({
      ...request,
      status: 'running',
      fence,
      firstRun: request.workflowState === null && !request.begun,
      ...this.stateFor(request),
    });
    let found: (Leading | undefined)[] = [];
    try {
      await this.settler.transaction({ lockTimeoutMs: LOCK_TIMEOUT_MS }, lines, async (transaction) => {
        const crashes = await this.endExpiredClaims(transaction, runs);
        found = runs.map((run) => {
          const read = transaction.requests.get(run.ready.line);
          return read && leadingRequests(this.app, run, read);
        });
        const claims = found.flatMap(
          (leading) => leading?.requests.map((request) => this.toClaim(request, fence)) ?? [],
        );
        return [...crashes, ...claims].map((change) => contributionOf(change));
      });
    } catch (error) {
      if (!(error instanceof Outage) || found.length === 0) throw error;
      return found.map((leading) => ({ kind: 'unsure', requests: leading?.requests.map(asClaimed) ?? [] }));
    }
    return found.map((leading) =>
      leading
        ? { kind: 'claimed', requests: leading.requests.map(asClaimed), next: leading.next }
        : { kind: 'contested' },
    );
  }

  private toClaim(request: PendingRequest, fence: string): Change {
    // A workflow holds no lock between its steps, so it moves to the front, where a request that commits late cannot pass it.
    const position = request.entityKnown && hasSteps(this.app.commands.get(request.command)) ? 'front' : 'same';
    return reschedule(request, {
      status: 'running',
      readyInMs: this.postgres.leaseMs,
      fence,
      position,
      ...this.stateFor(request),
    });
  }

  /** A workflow's first claim fixes the `now` of its body. */
  private stateFor({ command, workflowState, nowMs }: PendingRequest): { workflowState?: string } {
    const begins = workflowState === null && hasSteps(this.app.commands.get(command));
    return begins ? { workflowState: firstState(this.clock.toDate(nowMs)) } : {};
  }

  private async endExpiredClaims({ session, requests }: LineTransaction, runs: Run[]): Promise<Change[]> {
    const expired: (Task & { takenOver: boolean })[] = [];
    for (const { ready, limit } of runs) {
      for (const request of requests.get(ready.line)?.slice(0, limit) ?? []) {
        const command = this.app.commands.get(request.command);
        if (!command || request.status !== 'running' || request.readyInMs > 0) break;
        expired.push({ request, command, takenOver: ready.takenOverAt !== undefined });
      }
    }
    if (expired.length === 0) return [];
    const msSinceOutage = await this.postgres.msSinceAway(session);
    return expired.map(({ request, command, takenOver }) => {
      this.meter.lostLease('successor');
      // If Postgres was away since the claim was made, its owner may be blameless. A takeover has ruled that out.
      const claimAgeMs = this.postgres.leaseMs - request.readyInMs;
      return claimAgeMs > msSinceOutage && !takenOver ? reschedule(request) : afterCrash(request, command);
    });
  }
}
