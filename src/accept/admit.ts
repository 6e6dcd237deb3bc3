import { isUnencodable, unencodableRefusal } from '../adapters/postgres/encoding.js';
import type { App } from '../define/app.js';
import { Batcher } from '../flow/batcher.js';
import { halves } from '../flow/lists.js';
import { type Envelope, envelopeIdentity, openEnvelope } from '../request/envelope.js';
import { OncewardError } from '../request/errors.js';
import { checkRequestId, checkScope, type Identity, isName, type Line } from '../request/identity.js';
import { describeError, type Logger } from '../request/log.js';
import type { KnownRequest, NewRequest, Submission } from '../request/stored.js';
import type { Waiters } from '../results/waiters.js';
import type { Scheduler } from '../schedule/scheduler.js';
import { DuplicateShare } from './duplicate-share.js';
import { insertQuarantined, type Refused } from './quarantine.js';
import type { Recorded } from './record-or-find.js';
import { record, refuseReuse } from './record-or-find.js';
import type { Numbered, Recognition } from './record-sql.js';
import type { Recorder, SharedRecorder } from './recorder.js';
import { toNewRequest, toSubmission } from './submission.js';
import type { Tokens } from './tokens.js';
import type { Received } from './unpack.js';

// Room for the envelope around the largest input, so that it can be admitted again.
const ENVELOPE_BYTES = 8192;
const ARRIVED = { arrived: true };
const UNKNOWN: Recognition = { kind: 'unknown' };

interface Candidate {
  received: Received;
  submission: Submission;
}

/** Records the envelopes that passed their checks, for a caller that must commit something else with them. */
type RecordAll = (requests: NewRequest[], refusedSoFar: readonly Refused[]) => Promise<Recorded[]>;

/** Makes each envelope durable, as a request or in quarantine, and offers its line. Safe to repeat. */
export class Admitter {
  private readonly quarantine: Batcher<Refused, undefined>;
  private readonly duplicates = new DuplicateShare();

  constructor(
    private readonly app: App,
    private readonly recorder: SharedRecorder,
    private readonly oneCommit: Recorder,
    private readonly scheduler: Scheduler,
    private readonly waiters: Waiters,
    private readonly tokens: Tokens,
    private readonly leaseMs: number,
    private readonly log: Logger,
  ) {
    const maxBytes = app.limits.inputBytes + ENVELOPE_BYTES;
    const weigh = ({ body }: Refused): number => Math.min(body.length, maxBytes) + ENVELOPE_BYTES;
    this.quarantine = new Batcher({ limit: 4 * 1024 * 1024, weigh }, async (refused) => {
      await insertQuarantined(recorder.on, app.name, refused, maxBytes);
      return [];
    });
  }

  async admit(envelopes: Received[]): Promise<void> {
    const rest = await this.offerNumbered(envelopes);
    const refused = rest.length > 0 ? await this.tryAdmit(rest) : [];
    if (refused.length > 0) await this.putInQuarantine(refused);
  }

  /** New requests take their places in the order given. Returns the envelopes that cannot become one. */
  async tryAdmit(envelopes: Received[], recordAll?: RecordAll): Promise<Refused[]> {
    try {
      return await this.admitTogether(envelopes, recordAll);
    } catch (error) {
      if (!isUnencodable(error)) throw error;
      const [only] = envelopes;
      if (only && envelopes.length === 1) {
        return [this.refuse(only, envelopeIdentity(only.envelope), unencodableRefusal(error))];
      }
      if (recordAll) throw unencodableRefusal(error);
      // The halves go one after the other, to keep their order.
      const [first, second] = halves(envelopes);
      return [...(await this.tryAdmit(first)), ...(await this.tryAdmit(second))];
    }
  }

  /** Offers the requests that their senders have recorded and that are still pending. It gives all other envelopes. */
  private async offerNumbered(envelopes: Received[]): Promise<Received[]> {
    const numbered = envelopes.map(({ envelope }) => numberedOf(envelope));
    const sent = numbered.filter((each) => each !== undefined);
    if (sent.length === 0) return envelopes;
    const found = await this.recorder.recogniseNumbered(sent).catch((error: unknown) => {
      if (!isUnencodable(error)) throw error;
      return [];
    });
    this.recorder.meter.tookShortPath('numbered', found.filter(({ kind }) => kind !== 'unknown').length);
    let next = 0;
    return envelopes.filter((_, index) => {
      const request = numbered[index];
      const recognition = request && found[next++];
      if (request && recognition?.kind === 'ready')
        this.scheduler.offer({ ...request, line: recognition.line }, ARRIVED);
      return !recognition || recognition.kind === 'unknown';
    });
  }

  private async admitTogether(envelopes: Received[], recordAll?: RecordAll): Promise<Refused[]> {
    const refused: Refused[] = [];
    const candidates = envelopes.flatMap((received) => this.read(received, refused));
    const isFirst = !recordAll && envelopes.every(({ firstDelivery }) => firstDelivery);
    // A known id needs no validation, but another producer's first delivery is seldom known.
    const expectsNew =
      isFirst &&
      !this.duplicates.isHigh &&
      !candidates.some(({ received }) => (received.envelope as Envelope).recorded);
    const found =
      expectsNew || candidates.length === 0
        ? []
        : await this.recorder.recognise(candidates.map(({ submission }) => submission));
    const fresh: (Candidate & { request: NewRequest })[] = [];
    const faulty: [Candidate, unknown][] = [];
    const admitKnown = async (candidate: Candidate, known: KnownRequest): Promise<void> => {
      const { fingerprint, line, status, readyInMs } = known;
      if (fingerprint !== candidate.submission.fingerprint) refused.push(await this.refuseReused(candidate, known));
      else this.offerKnown(candidate, status === 'queued' && Number(readyInMs) <= 0 ? line : null);
    };
    for (const [index, candidate] of candidates.entries()) {
      const { received, submission } = candidate;
      const recognition = found[index] ?? UNKNOWN;
      if (recognition.kind !== 'unknown') {
        this.offerKnown(candidate, recognition.kind === 'ready' ? recognition.line : null);
        continue;
      }
      try {
        checkRequestId(submission.requestId);
        if (this.needsToken(submission)) await this.tokens.check(submission);
        fresh.push({ received, submission, request: await toNewRequest(this.app, submission, this.leaseMs) });
      } catch (error) {
        if (error instanceof OncewardError && error.code === 'UNAVAILABLE') throw error;
        faulty.push([candidate, error]);
      }
    }

    // An envelope that failed its checks may reuse an id. Or another copy of it has been recorded since it was
    // looked up above, and has spent the token.
    const copies = await Promise.all(faulty.map(([{ submission }]) => this.recorder.find(submission)));
    for (const [index, [candidate, error]] of faulty.entries()) {
      const copy = copies[index];
      if (copy) await admitKnown(candidate, copy);
      else refused.push(this.refuse(candidate.received, candidate.submission, error));
    }

    const requests = fresh.map(({ request }) => request);
    const recorded = await (recordAll?.(requests, refused) ??
      record(isFirst ? this.oneCommit : this.recorder, requests));
    for (const [index, candidate] of fresh.entries()) {
      const { request } = candidate;
      const result = recorded[index] as Recorded;
      if (result.kind === 'known') await admitKnown(candidate, result.known);
      else {
        if (this.needsToken(request)) await this.tokens.spend(request);
        this.duplicates.note(false);
        if (!result.dealtWith) this.scheduler.offer(request, ARRIVED);
      }
    }
    return refused;
  }

  private read(received: Received, refused: Refused[]): Candidate[] {
    let identity: Identity | undefined;
    try {
      if (received.unreadable) throw received.unreadable;
      identity = envelopeIdentity(received.envelope);
      checkScope(identity.scope, this.app.requireScope);
      return [{ received, submission: toSubmission(this.app, identity, openEnvelope(received.envelope as Envelope)) }];
    } catch (error) {
      refused.push(this.refuse(received, identity, error));
      return [];
    }
  }

  private needsToken({ command }: Submission): boolean {
    return this.app.commands.get(command)?.requireToken === true;
  }

  /** `line` is given for a request that waits to be run. */
  private offerKnown({ received, submission }: Candidate, line: Line | null): void {
    if (!(received.envelope as Envelope).recorded) {
      this.recorder.meter.duplicate('admit');
      this.duplicates.note(true);
    }
    if (line !== null) this.scheduler.offer({ line, command: submission.command, scope: submission.scope }, ARRIVED);
  }

  private async refuseReused({ received, submission }: Candidate, known: KnownRequest): Promise<Refused> {
    return this.refuse(received, submission, await refuseReuse(this.recorder, known, submission));
  }

  private refuse({ origin, body, source }: Received, identity: Identity | undefined, error: unknown): Refused {
    const kept = { origin, body: body(), source, identity };
    if (error instanceof OncewardError) return { ...kept, code: error.code, reason: error.message };
    // A look-up shows the reason to callers, so the text of the exception goes to the log alone.
    this.log.error(
      { request_id: identity?.requestId, origin, error: describeError(error) },
      'checking the input threw',
    );
    return { ...kept, code: 'INVALID_INPUT', reason: "The command's schema or entity function threw on this input." };
  }

  private async putInQuarantine(refused: Refused[]): Promise<void> {
    await Promise.all(refused.map((entry) => this.quarantine.add(entry)));
    for (const { identity, origin, code } of refused) {
      this.recorder.meter.quarantined(code);
      this.log.warn({ request_id: identity?.requestId, scope: identity?.scope, origin, code }, 'message quarantined');
    }
    this.waiters.announce(refused.flatMap(({ identity }) => identity ?? []));
  }
}

function numberedOf(envelope: unknown): Numbered | undefined {
  const { seq, recorded, request_id: requestId, scope = '', command } = Object(envelope) as Envelope;
  const hasTexts = typeof requestId === 'string' && typeof scope === 'string' && !(requestId + scope).includes('\0');
  const isNumbered = recorded === true && typeof seq === 'string' && /^\d{1,18}$/.test(seq);
  return isNumbered && hasTexts && isName(command) ? { seq, requestId, scope, command } : undefined;
}
