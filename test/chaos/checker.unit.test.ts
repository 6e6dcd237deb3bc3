import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { checkAccounts } from './checker/accounts.js';
import { check } from './checker/check.js';
import { keyOf } from './checker/evidence.js';
import { newIntent } from './load.js';

const scope = 's';
const told = (at, status, detail = '') => ({ askedAt: at, heardAt: at + 1, status, detail });
const effect = (id, step, amount, balance, version) => ({ scope, id, step, account: 0, amount, balance, version });

const run = (startMs, endMs, more) => ({ throttle: 'all', scope, pid: 1, startMs, endMs, ...more });
const tick = (forMs, atMs = forMs) => ({ forMs, atMs });

/** Each throttle is used to its limits and no further: three starts in 100 ms, and two runs at once. */
function soundThrottling() {
  const limit = { rate: { count: 3, perMs: 100 }, concurrency: 2 };
  const full = (more) => [run(70, 90, more), run(80, 95, more), run(90, 99, more), run(170, 171, more)];
  return {
    limits: { all: { ...limit, perScope: false }, each: { ...limit, perScope: true } },
    runs: [...full(), ...full({ throttle: 'each' }), ...full({ throttle: 'each', scope: 'other' })],
    freezes: [],
    keptMs: 1000,
  };
}

/** A transition with an event, and then a charge, on one account. */
function sound() {
  const intent = (id, kind, input, at, result) => ({
    ...newIntent(scope, id, kind, { account: 0, ...input }),
    ...{ sentAt: at, acceptedAt: at + 1, onlyKafka: false },
    answers: [told(at, 'queued'), told(at + 20, 'succeeded', JSON.stringify(result))],
  });
  return {
    intents: [
      intent('a', 'transition', { amount: 10, emit: true }, 1, { balance: 110, version: 1 }),
      intent('b', 'workflow.keyed', { amount: 30 }, 5, { balance: 80, version: 3, booking: 1 }),
    ],
    misfits: [{ mark: 'misfit-0', expected: 'quarantine' }],
    quarantined: new Set(['misfit-0']),
    openingBalance: 100,
    resultMs: 1000,
    accounts: [{ scope, id: 0, balance: 80, version: 3 }],
    effects: [effect('a', 'move', 10, 110, 1), effect('b', 'reserve', -30, 80, 2), effect('b', 'settle', 0, 80, 3)],
    marks: [],
    bookings: [{ number: 1, scope, id: 'b', amount: 30 }],
    saidAbsent: new Set(),
    everParked: new Set(),
    deliveries: { sink: [{ eventId: 'e', scope, id: 'a', step: 'move', version: 1 }] },
    bulkRuns: [],
    throttling: soundThrottling(),
    ticking: { everyMs: 1000, fromMs: 500, untilMs: 3000, ticks: [1000, 2000, 3000].map((ms) => tick(ms)) },
  };
}

const SPOILERS = {
  lost: ({ intents }) => intents[0].answers.pop(),
  doubled: ({ effects }) => effects.push(effect('b', 'settle', 0, 80, 4)),
  'charged-twice': ({ bookings }) => bookings.push({ ...bookings[0], number: 2 }),
  'effect-missing': ({ bookings }) => bookings.pop(),
  'effect-unwanted': ({ intents }) => intents[1].answers.splice(1, 1, told(30, 'rejected', 'INSUFFICIENT_FUNDS')),
  'wrong-ending': ({ intents }) => intents[0].answers.splice(1, 1, told(30, 'cancelled')),
  'wrong-result': ({ intents }) => intents[0].answers.splice(1, 1, told(30, 'succeeded', '{"balance":1,"version":1}')),
  'two-answers': ({ intents }) => intents[0].answers.unshift(told(0, 'succeeded', '{}')),
  'final-changed': ({ intents: [{ answers }] }) => answers.push(told(40, 'queued'), answers[1]),
  refused: ({ intents }) => intents[0].answers.unshift(told(0, 'IDEMPOTENCY_KEY_REUSED')),
  order: ({ intents }) => Object.assign(intents[0], { sentAt: 10, acceptedAt: 11 }),
  'expired-early': ({ intents }) => Object.assign(intents[0], { sentAtMs: 0, expiredAtMs: 999 }),
  'wrong-tenant': ({ effects }) => Object.assign(effects[0], { tenant: 'other' }),
  money: ({ accounts }) => accounts[0].balance++,
  stray: ({ bookings }) => bookings.push({ ...bookings[0], id: 'unsent' }),
  misfit: ({ quarantined }) => quarantined.clear(),
  guard: ({ intents, bookings }) => Object.assign(intents[1], { kind: 'guard.park' }) && bookings.push(bookings[0]),
  'event-lost': ({ deliveries }) => deliveries.sink.pop(),
  'event-unwanted': ({ deliveries: { sink } }) => sink.push({ ...sink[0], eventId: 'other' }),
  'event-order': ({ deliveries }) =>
    deliveries.sink.unshift({ eventId: 'f', scope, id: 'b', step: 'settle', version: 3 }),
};

test('sound evidence passes', () => {
  expect(check(sound())).toEqual([]);
});

test.for(Object.keys(SPOILERS))('the rule "%s" can fire', (rule) => {
  const evidence = sound();
  SPOILERS[rule](evidence);
  expect(check(evidence).map((violation) => violation.rule)).toContain(rule);
});

test.for([
  { kind: 'workflow.blind', everParked: [], rules: ['order'] },
  { kind: 'workflow.blind', everParked: ['s/a', 'other/b'], rules: ['order'] },
  { kind: 'workflow.blind', everParked: ['s/b'], rules: [] },
  { kind: 'wait.sleep', everParked: ['s/b'], rules: ['order'] },
])('a request between the steps of a $kind, with $everParked parked, breaks $rules', ({ kind, everParked, rules }) => {
  const evidence = { ...sound(), everParked: new Set(everParked) };
  const [move, charge] = evidence.intents;
  move.acceptedAt = 10;
  charge.kind = kind;
  evidence.effects = [
    effect('b', 'reserve', -30, 70, 1),
    effect('a', 'move', 10, 80, 2),
    effect('b', 'settle', 0, 80, 3),
  ];
  const broken = [];
  checkAccounts(evidence, new Map(evidence.intents.map((each) => [keyOf(each), each])), (rule) => broken.push(rule));
  expect(broken).toEqual(rules);
});

const mark = (id, name, atMs, saw = '') => ({ scope, id, name, saw, atMs });
const signal = (more) => ({
  n: 1,
  route: 'library',
  afterEnd: false,
  heardAtMs: 1200,
  replayed: false,
  late: false,
  ...more,
});

/** A wait that timed out and was undone, one that took a signal, and a parent of two children. */
function soundWaits() {
  const waiter = (id, kind, input, wakeups, ...ending) => ({
    ...newIntent(scope, id, kind, { account: 0, amount: 10, waitMs: 100, ...input }),
    wakeups: { signals: [], cancels: [], ...wakeups },
    answers: [told(1, ...ending)],
  });
  const steps = [
    ...[
      ['undone', 'reserve', -10],
      ['undone', 'release', 10],
      ['taken', 'reserve', -10],
      ['taken', 'settle', 10],
    ],
    ...[
      ['parent', 'reserve', -10],
      ['parent', 'credit', 10],
      ['parent', 'settle', 0],
    ],
  ];
  const signals = [signal(), signal({ replayed: true })];
  return {
    ...sound(),
    intents: [
      waiter('undone', 'wait.signal', {}, { signals: [signal()], cancels: ['refused'] }, 'rejected', 'UNDONE'),
      waiter('taken', 'wait.signal', {}, { signals }, 'succeeded', '{"balance":100,"version":4}'),
      waiter(
        'parent',
        'wait.children',
        { to: 0, parts: ['own', 'shared'] },
        {},
        'succeeded',
        '{"balance":100,"version":7}',
      ),
    ],
    accounts: [{ scope, id: 0, balance: 100, version: 7 }],
    effects: steps.map(([id, step, amount], at) => effect(id, step, amount, amount < 0 ? 90 : 100, at + 1)),
    marks: [
      ...['undone', 'taken', 'parent'].map((id) => mark(id, 'began', 1000)),
      mark('undone', 'won', 1100, 'timeout'),
      mark('taken', 'won', 1300, 'signal 1'),
      mark('parent', 'won', 1300, 'succeeded cancelled'),
      mark('own', 'part', 1200),
    ],
    bookings: [{ number: 1, scope, id: 'undone', amount: 10 }],
    deliveries: {},
  };
}

const set = (target, values) => Object.assign(target, values);
const signalsOf = ({ intents }, at) => intents[at].wakeups.signals;

test('sound evidence of waits passes', () => {
  expect(check(soundWaits())).toEqual([]);
});

test.for([
  ['wake-lost', 'a wait that never ends', ({ marks }) => marks.splice(4, 1)],
  ['wake-lost', 'a timeout after a signal', (evidence) => set(signalsOf(evidence, 0)[0], { heardAtMs: 1099 })],
  ['wake-lost', 'a parent that found out by itself', ({ intents }) => set(intents[2].wakeups, { unwokenMs: 59_000 })],
  ['woke-early', 'an early timeout', ({ marks }) => set(marks[3], { atMs: 1099 })],
  ['two-winners', 'a replay that differs', ({ marks }) => marks.push(mark('taken', 'won', 1400, 'timeout'))],
  ['two-winners', 'a cancel that was accepted and lost', ({ intents }) => intents[1].wakeups.cancels.push('accepted')],
  ['two-winners', 'a cancel that was refused and won', ({ marks }) => set(marks[3], { saw: 'CANCELLED' })],
  ['signal', 'one taken twice', ({ marks }) => marks.push(mark('taken', 'again', 1400, 'signal 1'))],
  ['signal', 'one stored twice', (evidence) => set(signalsOf(evidence, 1)[1], { replayed: false })],
  [
    'signal',
    'one rolled back and taken',
    (evidence) => signalsOf(evidence, 1).splice(0, 2, signal({ route: 'rolled-back' })),
  ],
  ['signal', 'one late and taken', (evidence) => set(signalsOf(evidence, 1)[0], { late: true })],
  ['signal', 'one late and not told so', (evidence) => set(signalsOf(evidence, 0)[0], { afterEnd: true })],
  ['child', 'one that ran twice', ({ marks }) => marks.push(mark('own', 'part', 1250))],
  ['child', 'one that never ran', ({ marks }) => marks.pop()],
  ['child', 'one that ran after its parent went on', ({ marks }) => set(marks[6], { atMs: 1301 })],
  ['child', 'one that ran and counts as cancelled', ({ marks }) => marks.push(mark('shared', 'part', 1200))],
  ['compensation', 'a call made twice', ({ bookings }) => bookings.push({ ...bookings[0], number: 2 })],
  ['compensation', 'a step left out', ({ effects }) => effects.splice(1, 1)],
  ['compensation', 'one that was not due', ({ bookings }) => bookings.push({ ...bookings[0], id: 'taken' })],
])('the rule "%s" fires for %s', ([rule, , spoil]) => {
  const evidence = soundWaits();
  spoil(evidence);
  expect(check(evidence).map((violation) => violation.rule)).toContain(rule);
});

/** A draft that was moved too late and the one that replaced it, and a request for each bulk action. */
function soundNotes() {
  const intent = (id, kind, at, status, more) => ({
    ...newIntent(scope, id, kind, { account: 0, amount: 1, document: 'd' }),
    ...{ sentAt: at, acceptedAt: at + 1, ...more },
    answers: [told(20, status, status === 'succeeded' ? '{"balance":0,"version":9}' : '')],
  });
  return {
    ...sound(),
    intents: [
      intent('earlier', 'draft', 1, 'cancelled', { movedAt: 5 }),
      intent('later', 'draft', 3, 'succeeded', { movedAt: 6 }),
      intent('redriven', 'bulk.redriven', 7, 'succeeded'),
      intent('cancelled', 'bulk.cancelled', 9, 'cancelled'),
    ],
    accounts: [],
    effects: ['later', 'redriven'].map((id) => ({ ...effect(id, 'note', 1, 0, 9), account: null, tenant: scope })),
    bookings: [],
    deliveries: {},
    bulkRuns: ['redrive', 'cancel'].map((action) => ({ id: action, action, done: [1, 1] })),
  };
}

test('sound evidence of drafts and bulk actions passes', () => {
  expect(check(soundNotes())).toEqual([]);
});

test.for([
  ['supersedes', 'a replaced draft that ran', ({ intents }) => set(intents[0], { answers: intents[1].answers })],
  ['supersedes', 'a latest draft cancelled', ({ intents }) => set(intents[1], { answers: intents[0].answers })],
  ['ran-early', 'a draft that ran before its move', ({ intents }) => set(intents[1], { movedAt: 30 })],
  ['bulk-account', 'two accounts of one action', ({ bulkRuns }) => set(bulkRuns[0], { done: [1, 2] })],
  ['bulk-account', 'a cancel that is counted twice', ({ bulkRuns }) => set(bulkRuns[1], { done: [2, 2] })],
  ['bulk-account', 'a redrive that is not counted', ({ bulkRuns }) => set(bulkRuns[0], { done: [0, 0] })],
])('the rule "%s" fires for %s', ([rule, , spoil]) => {
  const evidence = soundNotes();
  spoil(evidence);
  expect(check(evidence).map((violation) => violation.rule)).toContain(rule);
});

const frozen = { pid: 2, fromMs: 0, untilMs: 100 };
const late = (startMs, pid = 2) => run(startMs, startMs + 1, { pid });

test.for([
  ['a fourth start in a span that crosses a round time', [late(169.9)], [], ['over-rate']],
  ['a fourth start from another scope', [run(110, 111, { scope: 'other' })], [], ['over-rate']],
  ["a fourth start in one scope's part", [run(110, 111, { throttle: 'each' })], [], ['over-rate']],
  ['a third run at once', [run(-500, 85)], [], ['over-concurrency']],
  ['a run that has outlasted its turn', [run(-1000, 85)], [], []],
  ['the first start of a worker that was frozen', [late(110)], [frozen], []],
  ['its second start', [late(110), late(120)], [frozen], ['over-rate']],
  ['a start of another worker meanwhile', [late(110, 3)], [frozen], ['over-rate']],
  ['a start before the freeze', [late(110)], [{ ...frozen, fromMs: 111, untilMs: 300 }], ['over-rate']],
])('throttles: %s', ([, runs, freezes, rules]) => {
  const evidence = sound();
  evidence.throttling.runs.push(...runs);
  evidence.throttling.freezes = freezes;
  expect([...new Set(check(evidence).map(({ rule }) => rule))]).toEqual(rules);
});

test.for([
  ['tick-lost', 'the first', (ticks) => ticks.shift()],
  ['tick-lost', 'one in between', (ticks) => ticks.splice(1, 1)],
  ['tick-lost', 'the last', (ticks) => ticks.pop()],
  ['tick-doubled', 'one that ran twice', (ticks) => ticks.push(tick(2000, 2500))],
  ['tick-unwanted', 'one that ran early', (ticks) => ticks.push(tick(4000, 3999))],
  ['tick-unwanted', 'one at another time', (ticks) => ticks.push(tick(2001))],
])('the rule "%s" fires for %s', ([rule, , spoil]) => {
  const evidence = sound();
  spoil(evidence.ticking.ticks);
  expect(check(evidence).map((violation) => violation.rule)).toEqual([rule]);
});

test('the checker imports nothing from outside its folder', () => {
  const folder = new URL('checker/', import.meta.url);
  const source = readdirSync(folder).map((name) => readFileSync(new URL(name, folder), 'utf8'));
  const imported = source.join('\n').match(/(?<=from ')[^']+/g);
  expect(imported.filter((path) => !/^\.\/\w+\.js$/.test(path))).toEqual([]);
});
