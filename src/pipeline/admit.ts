import type { App } from '../app/app.js';
import { Batcher } from '../flow/batcher.js';
import { type Register, record, refuseReuse } from '../intake/record.js';
import { type Submission, toNewRequest, toSubmission } from '../intake/submission.js';
import type { Tokens } from '../intake/tokens.js';
import type { Waiters } from '../intake/waiters.js';
import { insertQuarantined, type Refused } from '../postgres/quarantine.js';
import type { KnownRequest, NewRequest } from '../postgres/requests.js';
import { type Envelope, envelopeIdentity, openEnvelope } from '../request/envelope.js';
import { OncewardError } from '../request/errors.js';
import { checkRequestId, checkScope, type Identity } from '../request/identity.js';
import { describeError, type Logger } from '../request/log.js';
import type { Scheduler } from './scheduler.js';
import type { Arrival } from './unpack.js';

// Room for the envelope around the largest input, so that it can be admitted again.
const ENVELOPE_BYTES = 8192;

interface Candidate {
  arrival: Arrival;
  submission: Submission;
}

/** Makes each arrival durable, as a request or in quarantine, and offers its line. Safe to repeat. */
export class Admitter {
  private readonly quarantine: Batcher<Refused, undefined>;

  constructor(
    private readonly app: App,
    private readonly register: Register,
    private readonly scheduler: Scheduler,
    private readonly waiters: Waiters,
    private readonly tokens: Tokens,
    private readonly leaseMs: number,
    private readonly log: Logger,
  ) {
    const maxBytes = app.limits.inputBytes + ENVELOPE_BYTES;
    const weigh = ({ body }: Refused): number => Math.min(body.length, maxBytes) + ENVELOPE_BYTES;
    this.quarantine = new Batcher({ limit: 4 * 1024 * 1024, weigh }, async (refused) => {
      await insertQuarantined(register.on, app.name, refused, maxBytes);
      return [];
    });
  }

  async admit(arrivals: Arrival[]): Promise<void> {
    const refused = await this.tryAdmit(arrivals);
    if (refused.length > 0) await this.keep(refused);
  }

  /** New requests take their places in the order given. Returns the arrivals that cannot become one. */
  async tryAdmit(arrivals: Arrival[]): Promise<Refused[]> {
    const refused: Refused[] = [];
    const candidates = arrivals.flatMap((arrival) => this.read(arrival, refused));
    // Most deliveries were recorded by their sender, and a known id needs no validation.
    const found = await Promise.all(candidates.map(({ submission }) => this.register.find(submission)));
    const fresh: (Candidate & { request: NewRequest })[] = [];
    for (const [index, candidate] of candidates.entries()) {
      const known = found[index];
      if (known?.fingerprint === candidate.submission.fingerprint) this.offerKnown(candidate, known);
      else if (known) refused.push(await this.refuseReused(candidate, known));
      else {
        try {
          checkRequestId(candidate.submission.requestId);
          if (this.needsToken(candidate.submission)) await this.tokens.check(candidate.submission);
          fresh.push({ ...candidate, request: await toNewRequest(this.app, candidate.submission, this.leaseMs) });
        } catch (error) {
          if (error instanceof OncewardError && error.code === 'UNAVAILABLE') throw error;
          // A twin may have been recorded, and have spent the token, since the look above.
          const twin = this.needsToken(candidate.submission)
            ? await this.register.find(candidate.submission)
            : undefined;
          if (twin?.fingerprint === candidate.submission.fingerprint) this.offerKnown(candidate, twin);
          else refused.push(this.refuse(candidate.arrival, candidate.submission, error));
        }
      }
    }

    const requests = fresh.map(({ request }) => request);
    const recorded = await record(this.register, requests);
    for (const [index, candidate] of fresh.entries()) {
      const { request } = candidate;
      const known = recorded[index]?.known;
      if (!known && this.needsToken(request)) await this.tokens.spend(request);
      if (!known) this.scheduler.offer(request.line, request.command);
      else if (known.fingerprint === request.fingerprint) this.offerKnown(candidate, known);
      else refused.push(await this.refuseReused(candidate, known));
    }
    return refused;
  }

  private read(arrival: Arrival, refused: Refused[]): Candidate[] {
    let identity: Identity | undefined;
    try {
      if (arrival.unreadable) throw arrival.unreadable;
      identity = envelopeIdentity(arrival.envelope);
      checkScope(identity.scope, this.app.requireScope);
      return [{ arrival, submission: toSubmission(this.app, identity, openEnvelope(arrival.envelope as Envelope)) }];
    } catch (error) {
      refused.push(this.refuse(arrival, identity, error));
      return [];
    }
  }

  private needsToken({ command }: Submission): boolean {
    return this.app.commands.get(command)?.requireToken === true;
  }

  private offerKnown({ arrival }: Candidate, { line, command, status, readyInMs }: KnownRequest): void {
    if (!(arrival.envelope as Envelope).recorded) this.register.meter.duplicate('admit');
    if (line !== null && status === 'queued' && Number(readyInMs) <= 0) this.scheduler.offer(line, command);
  }

  private async refuseReused({ arrival, submission }: Candidate, known: KnownRequest): Promise<Refused> {
    return this.refuse(arrival, submission, await refuseReuse(this.register, known, submission));
  }

  private refuse({ origin, body, source }: Arrival, identity: Identity | undefined, error: unknown): Refused {
    const kept = { origin, body: body(), source, identity };
    if (error instanceof OncewardError) return { ...kept, code: error.code, reason: error.message };
    // A look-up shows the reason to callers, so the text of the exception goes to the log alone.
    this.log.error(
      { request_id: identity?.requestId, origin, error: describeError(error) },
      'checking the input threw',
    );
    return { ...kept, code: 'INVALID_INPUT', reason: "The command's schema or entity function threw on this input." };
  }

  private async keep(refused: Refused[]): Promise<void> {
    await Promise.all(refused.map((entry) => this.quarantine.add(entry)));
    for (const { identity, origin, code } of refused) {
      this.register.meter.quarantined(code);
      this.log.warn({ request_id: identity?.requestId, scope: identity?.scope, origin, code }, 'message quarantined');
    }
    this.waiters.announce(refused.flatMap(({ identity }) => identity ?? []));
  }
}
