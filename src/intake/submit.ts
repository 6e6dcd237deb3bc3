import type { App } from '../app/app.js';
import type { Command } from '../app/definition.js';
import type { SubmitOptions } from '../app/once.js';
import type { KnownRequest, NewRequest } from '../postgres/requests.js';
import { connectionOf } from '../postgres/user-access.js';
import { checkTime } from '../request/envelope.js';
import { invalidInput, OncewardError } from '../request/errors.js';
import { checkRequestId, checkScope, type Identity, isName } from '../request/identity.js';
import type { Receipt } from '../request/record.js';
import { checkWait, follow, isUnderway, type Lookup, type Pace, type Sighting, toRecord } from './lookup.js';
import { type Recorded, type Register, record, refuseReuse, registerIn } from './record.js';
import { type Submission, toNewRequest, toSubmission } from './submission.js';
import type { Waiters } from './waiters.js';

/** How a recorded request reaches a runner. */
export interface Route {
  readonly dueInMs: number;
  publish(request: NewRequest): void;
  /** Called while the caller waits for a request that is under way. */
  pace?: Pace<Sighting>;
}

export function submissionFor(
  app: App,
  identity: Identity,
  command: Command | string,
  input: unknown,
  runAt: Date | undefined,
): Submission {
  const name = typeof command === 'string' ? command : command?.name;
  if (!isName(name)) throw new OncewardError('UNKNOWN_COMMAND', 'Pass a command of this app, or its name.');
  return toSubmission(app, identity, { command: name, input, runAt: runAt && checkTime('runAt', runAt) });
}

/** Records a caller's request, or finds its first copy. Throws the refusal if it is neither new nor a duplicate. */
export async function accept(app: App, register: Register, submission: Submission, route: Route): Promise<Recorded> {
  let request: NewRequest;
  try {
    if (!app.commands.has(submission.command)) {
      throw new OncewardError('UNKNOWN_COMMAND', `App ${app.name} has no command named ${submission.command}.`);
    }
    request = await toNewRequest(app, submission, route.dueInMs);
  } catch (refusal) {
    // A release may have tightened the schema since the first copy was accepted.
    const known = await register.find(submission);
    if (!known) throw refusal;
    return { known: await sameRequest(register, known, submission) };
  }
  const [recorded] = (await record(register, [request])) as [Recorded];
  if (recorded.known) return { known: await sameRequest(register, recorded.known, submission) };
  route.publish(request);
  return recorded;
}

async function sameRequest(register: Register, known: KnownRequest, submission: Submission): Promise<KnownRequest> {
  if (known.fingerprint !== submission.fingerprint) throw await refuseReuse(register, known, submission);
  return known;
}

/** Nothing may be published before the caller commits, and we never learn when that is. */
const BY_SWEEPER: Route = { dueInMs: 0, publish: () => undefined };

export class Submitter {
  constructor(
    private readonly app: App,
    private readonly register: Register,
    private readonly lookup: Lookup,
    private readonly waiters: Waiters,
  ) {}

  /** Checks all that needs no I/O, so that bad input is refused even while Postgres is away. */
  check(command: Command | string, input: unknown, options: SubmitOptions): Submission {
    const requestId = checkRequestId(options.requestId);
    const scope = checkScope(options.scope, this.app.requireScope);
    if (checkWait(options.waitMs) > 0 && options.tx) {
      throw invalidInput([{ field: 'waitMs', message: 'cannot go with tx: nothing runs before you commit' }]);
    }
    return submissionFor(this.app, { scope, requestId }, command, input, options.runAt);
  }

  async submit(submission: Submission, installation: string, options: SubmitOptions, route: Route): Promise<Receipt> {
    const { app, lookup } = this;
    const { tx, waitMs = 0 } = options;
    if (tx) {
      const recorded = await accept(app, registerIn(connectionOf(tx), app.name), submission, BY_SWEEPER);
      return receipt(recorded.known ?? justQueued(submission, recorded.createdAt), recorded);
    }
    const cached = await lookup.cached(submission, installation);
    if (cached?.fingerprint === submission.fingerprint) return receipt(cached, { known: cached });

    const watch = waitMs > 0 ? this.waiters.watch(submission, options.signal) : undefined;
    try {
      const recorded = await accept(app, this.register, submission, route);
      let seen: Sighting = recorded.known ?? justQueued(submission, recorded.createdAt);
      if (watch) {
        const pace: Pace<Sighting> = (now, leftMs) => {
          if (!isUnderway(now)) return undefined;
          return route.pace ? route.pace(now, leftMs) : leftMs;
        };
        seen = await follow(watch, waitMs, seen, () => this.register.find(submission), pace);
      }
      if (recorded.known) lookup.remember(seen as KnownRequest, installation);
      return receipt(seen, recorded);
    } finally {
      watch?.end();
    }
  }
}

function receipt(seen: Sighting, { known }: Recorded): Receipt {
  return Object.assign(toRecord(seen), { replayed: known !== undefined });
}

function justQueued({ scope, requestId, command, fingerprint }: Submission, createdAt: number): Sighting {
  const unset = { reason: null, outcome: null, finishedAt: null, line: null, readyInMs: null };
  return { scope, requestId, command, fingerprint, status: 'queued', attempts: 0, createdAt, ...unset };
}
