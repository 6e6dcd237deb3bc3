// These values are stored in databases and at providers. They were worked out apart from this code, and never change.
import { expect, test } from 'vitest';
import { callKey } from '../../src/request/call-key.js';
import { digestValue } from '../../src/request/digest.js';
import { envelopeIdentity, openEnvelope } from '../../src/request/envelope.js';
import { fingerprintOf } from '../../src/request/fingerprint.js';
import { childId, lineOf } from '../../src/request/identity.js';
import { canonicalJson } from '../../src/request/json.js';
import vectors from './format-1/vectors.json';

test.for(vectors.fingerprints)('fingerprint %#', ({ command, sent, canonical, fingerprint }) => {
  expect(canonicalJson(JSON.parse(sent))).toBe(canonical);
  expect(fingerprintOf(command, canonical)).toBe(fingerprint);
});

test.for(vectors.providerKeys)('provider key %#', ({ app, step, key, ...identity }) => {
  expect(callKey(app, identity, step)).toBe(key);
});

test.for(vectors.childIds)('child id %#', ({ parentId, name, id }) => {
  expect(childId(parentId, name)).toBe(id);
});

test.for(vectors.lines)('line %#', ({ app, entity, line, ...identity }) => {
  expect(lineOf(app, identity, entity)).toBe(line);
});

test.for(vectors.bodyDigests)('digest of a guarded body %#', ({ body, digest }) => {
  expect(digestValue(body)).toBe(digest);
});

test.for(vectors.envelopes)('envelope %#', ({ envelope, read }) => {
  const { command, input, runAt, trace } = openEnvelope(envelope);
  const fingerprint = fingerprintOf(command, canonicalJson(input));
  expect({ ...envelopeIdentity(envelope), fingerprint, runAt: runAt?.toISOString(), trace }).toEqual(read);
});
