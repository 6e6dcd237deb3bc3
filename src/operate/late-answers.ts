import type { Postgres } from '../adapters/postgres/postgres.js';
import { retryInterrupted } from '../adapters/postgres/retry.js';
import type { Resolution } from '../define/admin.js';
import type { App } from '../define/app.js';
import type { Identity } from '../request/identity.js';
import type { Logger } from '../request/log.js';
import { describeError } from '../request/log.js';
import type { AfterCommit } from '../settle/reporter.js';
import { isKept, LATE_ANSWER } from './kept-sql.js';
import { LOCK_TIMEOUT_MS, lockRequest } from './locked-request.js';
import { resolveCall } from './resolve-call.js';

/** Records the answer of an outside call that came after its attempt had ended, as an operator would have to. */
export class LateAnswers {
  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly requestDue: AfterCommit['requestDue'],
    private readonly log: Logger,
  ) {}

  readonly record = async (identity: Identity, step: string, outcome: string): Promise<void> => {
    const { app, postgres } = this;
    const about = { request_id: identity.requestId, scope: identity.scope, step };
    const resolve = (): Promise<Resolution> =>
      postgres.transaction({ lockTimeoutMs: LOCK_TIMEOUT_MS }, async (session) => {
        const { request } = await lockRequest(session, app, identity);
        // A request that is parked for any other reason, or by an operator's choice, waits for an operator.
        const resume = request?.reason === 'in_doubt' && !(await isKept(session, request.seq));
        const done = { kind: 'done', value: JSON.parse(outcome) } as const;
        return resolveCall(session, app, identity, { step, outcome: done, resume, actor: LATE_ANSWER }, undefined);
      });
    try {
      const { resolved } = await retryInterrupted(postgres.leaseMs, undefined, resolve);
      if (resolved) this.requestDue(0);
      // An answer that was not needed may be that of a second send, and so of a second effect.
      this.log[resolved ? 'info' : 'warn']({ ...about, recorded: resolved }, 'a call answered late');
    } catch (error) {
      this.log.error({ ...about, error: describeError(error) }, 'cannot record the late answer of a call');
    }
  };
}
