import type { Queryable } from '../adapters/postgres/driver.js';
import { BATCH_BYTES } from '../adapters/postgres/sql.js';
import type { App } from '../define/app.js';
import type { Rejection } from '../define/outcomes.js';
import { reject } from '../define/outcomes.js';
import type { ChildRequest } from '../execute/child-request.js';
import type { RecordedChildren } from '../execute/workflow/step-plan.js';
import type { Clock } from '../flow/clock.js';
import { chunks } from '../flow/lists.js';
import { OncewardError } from '../request/errors.js';
import type { Identity } from '../request/identity.js';
import { checkScope, isChildId } from '../request/identity.js';
import type { KnownRequest, NewRequest, PendingRequest, Submission } from '../request/stored.js';
import { findRequests } from '../results/find-sql.js';
import type { Meter } from '../telemetry/meter.js';
import type { ChildLink } from './children-sql.js';
import { linkChildren, touchResults } from './children-sql.js';
import { recordOrFind } from './record-or-find.js';
import { insertRequests } from './record-sql.js';
import { recorderIn } from './recorder.js';
import type { Route } from './route.js';
import { requireCommand, submissionFor, toNewRequest } from './submission.js';

const CHUNK_ROWS = 1000;

/** Records the requests that the user's code submits, in that code's own transaction. They are published after its commit. */
export class ChildRecorder {
  constructor(
    private readonly app: App,
    private readonly publisher: Pick<Route, 'dueInMs'>,
    private readonly clock: Clock,
    private readonly meter: Meter,
  ) {}

  /** For a context's `submit`. It gives `undefined` if the same request was recorded before. */
  readonly recordOne = async (
    transaction: Queryable,
    parent: PendingRequest,
    name: string,
    child: ChildRequest,
  ): Promise<NewRequest | undefined> => {
    const submission = this.submissionOf(child);
    const hasOwnId = !isChildId(submission.requestId);
    const recorded = await recordOrFind(recorderIn(transaction, this.app, this.meter), submission, () =>
      this.check(submission),
    ).catch((error: unknown) => {
      throw hasOwnId && error instanceof OncewardError && error.code === 'IDEMPOTENCY_KEY_REUSED'
        ? reused(submission)
        : error;
    });
    if (hasOwnId && recorded.kind === 'known' && recorded.known.status === null) throw expired(submission);
    const link = linkTo(submission, recorded.kind === 'new' ? recorded : recorded.known, 0, recorded.kind === 'new');
    await linkChildren(transaction, this.app.name, { seq: parent.seq, step: name, awaited: false }, [link]);
    return recorded.kind === 'new' ? recorded.request : undefined;
  };

  /** For `step.run` and `step.runAll`. */
  readonly recordAwaited = async (
    transaction: Queryable,
    parent: PendingRequest,
    step: string,
    children: ChildRequest[],
  ): Promise<RecordedChildren> => {
    const requests: NewRequest[] = [];
    for (const child of children) requests.push(await this.check(this.submissionOf(child)));
    const recorded: RecordedChildren = { created: [], joinedUnfinished: false };
    let position = 0;
    for (const chunk of chunks(requests, BATCH_BYTES, ({ input }) =>
      Math.max(input.length, BATCH_BYTES / CHUNK_ROWS),
    )) {
      const created = await insertRequests(transaction, this.app.name, chunk);
      const joined = await this.join(
        transaction,
        chunk.filter((_, index) => !created[index]),
      );
      recorded.created.push(...chunk.filter((_, index) => created[index]));
      recorded.joinedUnfinished ||= joined.some(({ finishedAt }) => finishedAt === null);
      const links = chunk.map((request, index) =>
        linkTo(request, created[index] ?? (joined.shift() as KnownRequest), position++, Boolean(created[index])),
      );
      await linkChildren(transaction, this.app.name, { seq: parent.seq, step, awaited: true }, links);
    }
    this.meter.accepted(recorded.created.length);
    return recorded;
  };

  /** Finds the requests that have these ids, and throws a rejection unless each is the same request and has not expired. */
  private async join(transaction: Queryable, requests: NewRequest[]): Promise<KnownRequest[]> {
    if (requests.length === 0) return [];
    const found = await findRequests(transaction, this.app, requests);
    const joined = requests.map((request, index) => {
      const known = found[index];
      if (known && known.fingerprint !== request.fingerprint) throw reused(request);
      if (!known || known.status === null) throw expired(request);
      return known;
    });
    const final = [...new Set(joined.filter(({ finishedAt }) => finishedAt !== null).map(({ seq }) => seq))];
    if (final.length > 0 && (await touchResults(transaction, this.app.name, final)) < final.length) {
      throw reject('RESULT_EXPIRED', 'A child was handled before, but its result is no longer kept.');
    }
    return joined;
  }

  private submissionOf({ identity, command, input, runAt, traceparent }: ChildRequest): Submission {
    checkScope(identity.scope, this.app.requireScope);
    return submissionFor(this.app, identity, command, input, { runAt, traceparent }, this.clock);
  }

  private check(submission: Submission): Promise<NewRequest> {
    requireCommand(this.app, submission.command);
    return toNewRequest(this.app, submission, this.publisher.dueInMs);
  }
}

function linkTo(
  { scope, requestId, command }: Submission,
  { seq }: { seq: string },
  position: number,
  created: boolean,
): ChildLink {
  return { seq, position, created, scope, requestId, command };
}

function reused({ requestId }: Identity): Rejection {
  return reject('IDEMPOTENCY_KEY_REUSED', "A child's id belongs to another request.", { requestId });
}

function expired({ requestId }: Identity): Rejection {
  return reject('RESULT_EXPIRED', 'A child was handled before, but its result is no longer kept.', { requestId });
}
