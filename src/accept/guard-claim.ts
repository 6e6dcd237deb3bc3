import { isContention } from '../adapters/postgres/faults.js';
import type { Postgres } from '../adapters/postgres/postgres.js';
import { retryInterrupted } from '../adapters/postgres/retry.js';
import type { App } from '../define/app.js';
import { lineOf } from '../request/identity.js';
import type { GuardClaim, KnownRequest, PendingRequest, Submission } from '../request/stored.js';
import { writeChanges } from '../settle/changes-sql.js';
import { lockRequests } from '../settle/lines-sql.js';
import { reschedule } from '../settle/rules.js';
import { recordOrFind } from './record-or-find.js';
import type { Recorder } from './recorder.js';
import type { Tokens } from './tokens.js';

const LOCK_TIMEOUT_MS = 100;
const OUTAGE_MS = 1000;

export type GuardClaimResult =
  | { kind: 'claimed'; request: PendingRequest }
  /** Another caller runs under the id, or has done so. */
  | { kind: 'taken'; known: KnownRequest };

/** Makes a caller of `guard` the only one who runs under an id. */
export class GuardClaims {
  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly recorder: Recorder,
    private readonly tokens: Tokens,
  ) {}

  tryClaim(submission: Submission, claim: GuardClaim, requireToken: boolean): Promise<GuardClaimResult> {
    // A claim whose reply was lost would park an id that never ran. The next try knows it by its fence.
    let tries = 0;
    return retryInterrupted(OUTAGE_MS, undefined, async () => {
      const mayBeOurs = tries++ > 0;
      const result = await this.record(submission, claim, requireToken);
      if (result.kind === 'claimed') return result;
      const { known } = result;
      if (known.status !== 'queued' && !(mayBeOurs && known.status === 'running')) return result;
      const request = await this.takeOver(known, claim);
      return request ? { kind: 'claimed', request } : { kind: 'taken', known: { ...known, status: 'running' } };
    });
  }

  private async record(submission: Submission, claim: GuardClaim, requireToken: boolean): Promise<GuardClaimResult> {
    const line = lineOf(this.app.name, submission, null);
    const { leaseMs } = this.postgres;
    const recorded = await recordOrFind(this.recorder, submission, async () => {
      if (requireToken) await this.tokens.check(submission);
      return { ...submission, line, entity: null, entityKnown: true, dueInMs: leaseMs, claim };
    });
    if (recorded.kind === 'known') return { kind: 'taken', known: recorded.known };
    if (requireToken) await this.tokens.spend(submission);
    const request = justClaimed(submission, {
      seq: recorded.seq,
      line,
      fence: claim.fence,
      readyInMs: leaseMs,
      nowMs: recorded.createdAt,
    });
    return { kind: 'claimed', request };
  }

  /** Claims an id that an earlier run has freed. It gives `undefined` if another caller was quicker. */
  private async takeOver({ seq }: KnownRequest, claim: GuardClaim): Promise<PendingRequest | undefined> {
    const { postgres } = this;
    try {
      return await postgres.transaction({ lockTimeoutMs: LOCK_TIMEOUT_MS }, async (session) => {
        const [request] = await lockRequests(session, [seq]);
        if (!request || (request.status !== 'queued' && request.fence !== claim.fence)) return undefined;
        const change = reschedule(request, { status: 'running', readyInMs: postgres.leaseMs, ...claim });
        void session.track(writeChanges(session, [change]));
        return { ...request, status: 'running', fence: claim.fence };
      });
    } catch (error) {
      // The row is locked by a run that has a transaction.
      if (isContention(error)) return undefined;
      throw error;
    }
  }
}

/** The row that recording a guard has just written, which saves reading it back. */
function justClaimed(
  { scope, requestId, command, input }: Submission,
  written: Pick<PendingRequest, 'seq' | 'line' | 'fence' | 'readyInMs' | 'nowMs'>,
): PendingRequest {
  return {
    ...written,
    scope,
    requestId,
    command,
    input,
    status: 'running',
    reason: null,
    entity: null,
    entityKnown: true,
    throttledBy: null,
    paused: false,
    begun: false,
    trace: null,
    workflowState: null,
    attempts: 0,
    crashes: 0,
    interruptions: 0,
    abandons: 0,
    dueInMs: null,
    ageMs: 0,
    readAt: performance.now(),
  };
}
