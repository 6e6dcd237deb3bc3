import { refuseUnencodable } from '../adapters/postgres/encoding.js';
import type { OncewardError } from '../request/errors.js';
import { reuseRefusal } from '../request/fingerprint.js';
import type { KnownRequest, NewRequest, Submission } from '../request/stored.js';
import { readInput } from '../results/find-sql.js';
import type { Created } from './record-sql.js';
import type { Recorder } from './recorder.js';

export type Recorded =
  | ({ kind: 'new'; request: NewRequest } & Created)
  /** Its id was taken, by this request. */
  | { kind: 'known'; known: KnownRequest };

/** Records each request, or finds the one that has its id. */
export async function record(recorder: Recorder, requests: NewRequest[]): Promise<Recorded[]> {
  if (requests.length === 0) return [];
  const created = await recorder.insert(requests);
  recorder.meter.accepted(created.filter(Boolean).length);
  return Promise.all(
    requests.map(async (request, index): Promise<Recorded> => {
      const fresh = created[index];
      request.seq = fresh?.seq;
      if (fresh)
        return { kind: 'new', request, seq: fresh.seq, createdAt: fresh.createdAt, dealtWith: fresh.dealtWith };
      const known = await recorder.find(request);
      // It is missing only if the key was purged between the two statements, which makes the id free again.
      return known ? { kind: 'known', known } : ((await record(recorder, [request]))[0] as Recorded);
    }),
  );
}

/** Records a caller's request, or finds its first copy. Throws the refusal if it is neither new nor a duplicate. */
export async function recordOrFind(
  recorder: Recorder,
  sent: Submission,
  check: () => Promise<NewRequest>,
): Promise<Recorded> {
  // While most requests are duplicates, a read that usually finds is cheaper than a write that usually conflicts.
  const seen = recorder.duplicates.isHigh ? await recorder.find(sent) : undefined;
  const recorded: Recorded = seen
    ? { kind: 'known', known: seen }
    : await checkAndRecord(recorder, sent, check).catch(refuseUnencodable);
  recorder.duplicates.note(recorded.kind === 'known');
  if (recorded.kind === 'new') return recorded;
  if (recorded.known.fingerprint !== sent.fingerprint) throw await refuseReuse(recorder, recorded.known, sent);
  recorder.meter.duplicate('record');
  return recorded;
}

async function checkAndRecord(
  recorder: Recorder,
  sent: Submission,
  check: () => Promise<NewRequest>,
): Promise<Recorded> {
  let request: NewRequest;
  try {
    request = await check();
  } catch (refusal) {
    // A duplicate may fail checks that its first copy passed: its token is spent, and a release may have tightened the schema.
    const known = await recorder.find(sent);
    if (!known) throw refusal;
    return { kind: 'known', known };
  }
  return (await record(recorder, [request]))[0] as Recorded;
}

/** The refusal for a submission whose id is known with another fingerprint. */
export async function refuseReuse(recorder: Recorder, known: KnownRequest, sent: Submission): Promise<OncewardError> {
  recorder.meter.conflict();
  return reuseRefusal({ command: known.command, input: await readInput(recorder.on, known.seq) }, sent);
}
