import type { FaultName } from './faults.js';
import type { Patch } from './subject/product.js';

export interface Mutant {
  patches: Patch[];
  /** The faults that the missing guard is there for. */
  faults: FaultName[];
  /** The checker's rule that must fire. */
  rule: string;
}

export const MUTANTS: Record<string, Mutant> = {
  // Every claim has the same fence, so a former owner passes for the present one.
  'no-fence': {
    patches: [
      {
        under: 'esm/schedule/claims.js',
        find: 'fence = tokenOf(this.holder)',
        put: "fence = '00000000-0000-0000-0000-000000000000'",
      },
    ],
    faults: ['worker-frozen'],
    rule: 'doubled',
  },
  'no-unique-key': {
    patches: [
      {
        under: 'esm/runtime/migrations.generated.js',
        find: 'primary key (app, request_id, scope)',
        put: 'unique (app, request_id, scope, seq)',
      },
      // Or a second key would merely stop the workers.
      {
        under: 'esm/accept/record-sql.js',
        find: 'fingerprint = sent.fingerprint)',
        put: 'fingerprint = sent.fingerprint limit 1)',
      },
    ],
    faults: ['commit-reply-lost'],
    rule: 'doubled',
  },
  // A call in doubt is simply sent again.
  'no-doubt-rule': {
    patches: [
      { under: 'esm/execute/workflow/outside-call.js', find: "this.step.state === 'in_doubt' ?", put: 'false ?' },
    ],
    faults: ['provider-fails-after'],
    rule: 'charged-twice',
  },
  // A run takes what it can, and does not stop at a request ahead that is not its own.
  'no-order-check': {
    patches: [
      { under: 'esm/schedule/runnable.js', find: 'read.slice(0, end)', put: 'read.filter(mayRun).slice(0, limit)' },
    ],
    faults: ['provider-hangs'],
    rule: 'order',
  },
  // A handler's COMMIT is neither noticed in its text nor refused by Postgres.
  'no-commit-guard': {
    patches: [
      { under: 'esm/adapters/postgres/user-session.js', find: 'heads.find(controlsTransaction)', put: 'undefined' },
      { under: 'esm/execute/handler/executor.js', find: 'guardCommit: true', put: 'guardCommit: false' },
    ],
    faults: ['commit-reply-lost'],
    rule: 'doubled',
  },
  // An operator's decision applies to whatever state it finds.
  'no-revision-check': {
    patches: [{ under: 'esm/operate/revision.js', find: 'now?.revision === ifRevision', put: 'true' }],
    faults: ['commit-reply-lost'],
    rule: 'charged-twice',
  },
  // A wait sees only the signals that were sent after it began.
  'no-early-signal': {
    patches: [
      {
        under: 'esm/execute/workflow/waits-sql.js',
        find: 'sent_at <= _step.wake_at',
        put: 'sent_at between _step.written_at and _step.wake_at',
      },
    ],
    faults: ['commit-reply-lost'],
    rule: 'wake-lost',
  },
  // A request that is to run in one commit is acknowledged as soon as it has joined its batch.
  'answers-before-commit': {
    patches: [
      {
        under: 'esm/accept/one-commit-recorder.js',
        find: 'return batcher.add(requests);',
        put: `batcher.add(requests).catch(() => undefined);
          return Promise.resolve(requests.map(() => ({ seq: '0', createdAt: Date.now(), dealtWith: true })));`,
      },
    ],
    faults: ['worker-killed', 'postgres-crashed'],
    rule: 'lost',
  },
  // A throttle gives turns without regard to those that it gave before.
  'no-shared-rate': {
    patches: [{ under: 'esm/schedule/turns-sql.js', find: '_ends[cardinality(_ends) - _count + next]', put: 'null' }],
    faults: ['postgres-crashed'],
    rule: 'over-rate',
  },
  // A throttle gives turns without regard to the work that is still running.
  'no-shared-concurrency': {
    patches: [{ under: 'esm/schedule/turns-sql.js', find: '_concurrency - _running', put: '_concurrency' }],
    faults: ['provider-hangs'],
    rule: 'over-concurrency',
  },
  // Workers do not lock a schedule that is due, and each gives its tick an id of its own.
  'no-tick-id': {
    patches: [
      { under: 'esm/accept/ticks/ticks-sql.js', find: 'for update skip locked', put: '' },
      { under: 'esm/accept/ticks/recorder.js', find: 'tickId(name,', put: 'tickId(name + process.pid,' },
    ],
    faults: ['commit-reply-lost'],
    rule: 'tick-doubled',
  },
};
