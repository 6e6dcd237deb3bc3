import { describe, expect, test } from 'vitest';
import { defineApp } from '../../src/define/app.js';
import type { Command } from '../../src/define/definition.js';
import type { PendingRequest } from '../../src/request/stored.js';
import { AdmissionPolicy, type Batch } from '../../src/schedule/policy.js';
import type { ReadyLine } from '../../src/schedule/ready-line.js';
import { leadingRequests } from '../../src/schedule/runnable.js';
import { handler, pending, transition, workflow } from '../support/pure.js';

const pay = handler('pay', { concurrency: 2 });
const mail = handler('mail', { concurrency: 2 });
const ship = workflow('ship');
const [debit, credit] = [transition('debit'), transition('credit')];

function ready(command: Command, line: number, hints: Partial<ReadyLine> = {}): ReadyLine {
  return { line: String(line), command, scope: '', depth: 1, claimFirst: false, ...hints };
}

function working(commands: Command[], poolSize = 10) {
  const policy = new AdmissionPolicy(commands, poolSize);
  policy.startWorking();
  return policy;
}

function fill(policy: AdmissionPolicy, command: Command, count: number, first = 0, scope = '') {
  for (let line = first; line < first + count; line++) policy.enqueue(ready(command, line, { scope }));
}

/** Enqueues lines for as long as they are admitted, and counts them. */
function fillUp(policy: AdmissionPolicy, command: Command) {
  let count = 0;
  while (count < 20_000 && policy.admits(ready(command, count))) policy.enqueue(ready(command, count++));
  return count;
}

const linesOf = (batches: Batch[]) => batches.map(({ runs }) => runs.map(({ ready }) => Number(ready.line)));

describe('admission', () => {
  test('a lane gives back the arrivals that are newer than one it had to leave, unless a caller waits for them', () => {
    const policy = working([pay]);
    const arrival = (seq: number, scope = '') => ready(pay, seq, { seq, scope, arrived: true });
    policy.awaitLine('9');
    for (const each of [arrival(7), arrival(2), arrival(9), arrival(6), arrival(8, 'other')]) policy.enqueue(each);
    expect(policy.takeOvertakers(arrival(10))).toEqual([]);
    expect(policy.takeOvertakers(arrival(4)).map(({ seq }) => seq)).toEqual([6, 7]);
    expect(policy.stopWorking().map(({ seq }) => seq)).toEqual([9, 8, 2]);
  });

  test('with no worker, a line is admitted only until its last caller stops waiting', () => {
    const policy = new AdmissionPolicy([pay], 10);
    const [first, second] = [policy.awaitLine('1'), policy.awaitLine('1')];
    expect(policy.admits(ready(pay, 2))).toBe(false);
    first();
    expect(policy.admits(ready(pay, 1))).toBe(true);
    second();
    expect(policy.admits(ready(pay, 1))).toBe(false);
    expect(policy.enqueue(ready(pay, 1))).toBe(false);
    expect(policy.takeBatches()).toEqual([]);
  });

  test('a lane that overflows refuses its own command only', () => {
    const policy = working([pay, mail]);
    expect(fillUp(policy, pay)).toBe(4);
    expect(policy.admits(ready(mail, 100))).toBe(true);
  });

  test('an awaited line gets into a lane that overflows, and runs first', () => {
    const policy = working([pay]);
    fillUp(policy, pay);
    policy.awaitLine('99');
    expect(policy.admits(ready(pay, 99))).toBe(true);
    policy.enqueue(ready(pay, 99));
    expect(linesOf(policy.takeBatches())).toEqual([[99], [0]]);
  });

  test('a line takes up room while its lock is asked for', () => {
    const policy = working([pay]);
    for (const line of [1, 2, 3, 4]) policy.reserve(ready(pay, line));
    expect(policy.admits(ready(pay, 5))).toBe(false);
    policy.endReservation(ready(pay, 1));
    expect(policy.admits(ready(pay, 5))).toBe(true);
  });

  test.for([
    { tookMs: 20, admitted: 400 },
    { tookMs: 60_000, admitted: 4 },
    { tookMs: 0, admitted: 8192 },
  ])('after a run of $tookMs ms, a lane with two slots admits $admitted lines', ({ tookMs, admitted }) => {
    const policy = working([pay]);
    fill(policy, pay, 1);
    policy.finished(policy.takeBatches()[0], { tookMs, done: 1 });
    expect(fillUp(policy, pay)).toBe(admitted);
  });

  test('stopping gives back the waiting lines of every lane, and not the running ones', () => {
    const policy = working([pay, debit, credit]);
    fill(policy, pay, 3);
    policy.takeBatches();
    policy.enqueue(ready(debit, 10));
    policy.enqueue(ready(pay, 20, { suspect: true }));
    expect(policy.stopWorking().map(({ line }) => line)).toEqual(['2', '10', '20']);
    expect(policy.working).toBe(false);
    expect(policy.admits(ready(pay, 30))).toBe(false);
    expect(policy.takeBatches()).toEqual([]);
  });
});

describe('order and slots', () => {
  test('lines start oldest first, as slots come free', () => {
    const policy = working([pay]);
    fill(policy, pay, 4);
    const batches = policy.takeBatches();
    expect(linesOf(batches)).toEqual([[0], [1]]);
    expect(policy.takeBatches()).toEqual([]);
    policy.finished(batches[1], { tookMs: 5, done: 1 });
    expect(linesOf(policy.takeBatches())).toEqual([[2]]);
  });

  test('a handler runs one request at a time, however deep its line is', () => {
    const policy = working([pay]);
    policy.enqueue(ready(pay, 1, { depth: 50 }));
    expect(policy.takeBatches()[0].runs).toMatchObject([{ limit: 1 }]);
  });

  test.for([
    { poolSize: 10, slots: 6 },
    { poolSize: 1, slots: 1 },
  ])('by default a handler gets $slots of $poolSize connections', ({ poolSize, slots }) => {
    const plain = handler('plain');
    const policy = working([plain], poolSize);
    fill(policy, plain, 12);
    expect(policy.takeBatches()).toHaveLength(slots);
  });

  test('suspects run one at a time, and leave their commands their slots', () => {
    const policy = working([pay, debit]);
    policy.enqueue(ready(debit, 10, { suspect: true }));
    policy.enqueue(ready(pay, 11, { suspect: true }));
    fill(policy, pay, 2);
    const batches = policy.takeBatches();
    expect(linesOf(batches)).toEqual([[0], [1], [10]]);
    expect(batches[2].runs[0].limit).toBe(1);
    policy.finished(batches[2], { tookMs: 5, done: 1 });
    expect(linesOf(policy.takeBatches())).toEqual([[11]]);
  });

  test('transitions of different commands share a batch, and its spare room', () => {
    const policy = working([debit, credit]);
    policy.enqueue(ready(debit, 1, { depth: 11 }));
    policy.enqueue(ready(credit, 2));
    expect(policy.takeBatches().map(({ runs }) => runs.map(({ limit }) => limit))).toEqual([[261, 251]]);
  });

  test('two batches of transitions run at once, with at most 256 lines each', () => {
    const policy = working([debit]);
    fill(policy, debit, 600);
    expect(policy.takeBatches().map(({ runs }) => runs.length)).toEqual([256, 256]);
  });

  test('a line that is deeper than a batch runs alone, and is cut to 512 requests', () => {
    const policy = working([debit]);
    policy.enqueue(ready(debit, 1, { depth: 5000 }));
    policy.enqueue(ready(debit, 2));
    const batches = policy.takeBatches();
    expect(linesOf(batches)).toEqual([[1], [2]]);
    expect(batches[0].runs[0].limit).toBe(512);
  });
});

describe('scopes', () => {
  test('they take turns, and each keeps its own order', () => {
    const wide = handler('wide', { concurrency: 6 });
    const policy = working([wide]);
    fill(policy, wide, 4, 0, 'large');
    fill(policy, wide, 2, 10, 'small');
    expect(linesOf(policy.takeBatches()).flat()).toEqual([0, 10, 1, 11, 2, 3]);
  });

  test("a scope's transition is in the next batch, however many another has waiting", () => {
    const policy = working([debit]);
    fill(policy, debit, 2000, 0, 'large');
    fill(policy, debit, 1, 5000, 'small');
    expect(linesOf(policy.takeBatches())[0].slice(0, 3)).toEqual([0, 5000, 1]);
  });

  test('a lane that one scope has filled still admits another, up to an equal share', () => {
    const policy = working([pay]);
    fillUp(policy, pay);
    expect(policy.admits(ready(pay, 10, { scope: 'small' }))).toBe(true);
    fill(policy, pay, 1, 10, 'small');
    expect(policy.admits(ready(pay, 11, { scope: 'small' }))).toBe(false);
  });

  test('a new request waits behind those of its scope and command that were left in Postgres', () => {
    const policy = working([pay, mail]);
    policy.left(ready(pay, 1));
    expect(policy.admits(ready(pay, 2, { arrived: true }))).toBe(false);
    expect(policy.admits(ready(pay, 1))).toBe(true);
    expect(policy.admits(ready(pay, 3, { arrived: true, scope: 'other' }))).toBe(true);
    expect(policy.admits(ready(mail, 4, { arrived: true }))).toBe(true);
  });

  test("in a lane that overflows, a line's next request gives way to its scope's backlog", () => {
    const policy = working([pay]);
    fillUp(policy, pay);
    policy.left(ready(pay, 10, { scope: 'small' }));
    expect(policy.admits(ready(pay, 11, { scope: 'small' }))).toBe(false);
    expect(policy.admits(ready(pay, 10, { scope: 'small', swept: true }))).toBe(true);
  });

  test('new scopes leave the last room in a lane to the sweeper, which looks for no more than fits', () => {
    const policy = working([pay]);
    function fillWithScopes(hints: Partial<ReadyLine>, first: number) {
      let line = first;
      const next = () => ready(pay, line, { scope: `s${line}`, ...hints });
      for (; line < 1000 && policy.admits(next()); line++) policy.enqueue(next());
      return line - first;
    }
    expect(fillWithScopes({ arrived: true }, 0)).toBe(54);
    expect(policy.sweepQuota('regular').get('pay')).toBe(1);
    expect(fillWithScopes({ swept: true }, 100)).toBe(16);
    expect(policy.sweepQuota('regular').size).toBe(0);
  });

  test("a scope's backlog is remembered until the sweeper has gone round once without finding it", () => {
    const policy = working([pay]);
    policy.left(ready(pay, 1, { scope: 'z' }));
    function isRememberedAfter(turns: string) {
      for (const scope of turns) {
        policy.sweepQuota('regular');
        policy.portions('pay', 1, [scope]);
      }
      return !policy.admits(ready(pay, 2, { scope: 'z', arrived: true }));
    }
    expect(isRememberedAfter('cdeabcde')).toBe(true);
    expect(isRememberedAfter('ab')).toBe(false);
  });

  test('the backlogs of at most 50,000 scopes are remembered', () => {
    const policy = working([pay]);
    for (let scope = 0; scope <= 50_000; scope++) policy.left(ready(pay, 1, { scope: String(scope) }));
    expect(['pay 49999', 'pay 50000'].map((group) => policy.backlogs.hasGroup(group))).toEqual([true, false]);
  });

  test("lines that have a throttle's turns keep their order, and their number is bounded", () => {
    const policy = working([pay]);
    let line = 0;
    const next = () => ready(pay, line, { hasTurn: true });
    for (; line < 1000 && policy.admits(next()); line++) policy.enqueue(next());
    expect(line).toBe(134);
    expect(linesOf(policy.takeBatches())).toEqual([[0], [1]]);
  });

  test("a line that has a throttle's turn gets into a lane that overflows, ahead of its scope's others", () => {
    const policy = working([pay]);
    fillUp(policy, pay);
    const woken = ready(pay, 99, { hasTurn: true });
    expect(policy.admits(woken)).toBe(true);
    policy.enqueue(woken);
    expect(linesOf(policy.takeBatches())).toEqual([[99], [0]]);
    policy.stopWorking();
    expect(policy.admits(woken)).toBe(false);
  });
});

describe('deliveries', () => {
  test('they never wait for handlers', () => {
    const policy = working([pay]);
    fillUp(policy, pay);
    expect(policy.wantsDeliveries).toBe(true);
  });

  function fullOfTransitions(tookMs = 10) {
    const policy = working([pay, debit]);
    fill(policy, debit, 1);
    policy.finished(policy.takeBatches()[0], { tookMs, done: 1 });
    fill(policy, debit, 2047);
    expect(policy.wantsDeliveries).toBe(true);
    fill(policy, debit, 1, 2047);
    return policy;
  }

  test("they wait for a lane that is full of one scope's quick transitions, until another scope is in it", () => {
    const policy = fullOfTransitions();
    expect(policy.wantsDeliveries).toBe(false);
    fill(policy, debit, 1, 5000, 'other');
    expect(policy.wantsDeliveries).toBe(true);
  });

  test('they do not wait for slow transitions, or for a scope that has a backlog in Postgres', () => {
    expect(fullOfTransitions(1000).wantsDeliveries).toBe(true);
    const policy = fullOfTransitions();
    policy.left(ready(debit, 5000));
    expect(policy.wantsDeliveries).toBe(true);
  });

  test('a worker with no commands still takes them', () => {
    expect(working([]).wantsDeliveries).toBe(true);
  });
});

describe("the sweeper's quota", () => {
  test('it covers the free slots and half a lane, up to one page', () => {
    const policy = working([pay, debit]);
    expect(Object.fromEntries(policy.sweepQuota('prompt'))).toEqual({ pay: 3, debit: 512 });
    fill(policy, pay, 2);
    policy.takeBatches();
    expect(policy.sweepQuota('prompt').get('pay')).toBe(1);
  });

  test('only a regular sweep has a share of a full lane', () => {
    const policy = working([pay]);
    fillUp(policy, pay);
    policy.left(ready(pay, 10));
    expect(policy.sweepQuota('prompt').size).toBe(0);
    expect(policy.sweepQuota('refill').size).toBe(0);
    expect(policy.sweepQuota('regular').get('pay')).toBe(1);
  });

  test('a refill is for commands that have a backlog, once a quarter of the lane is to be filled', () => {
    const policy = working([pay, debit]);
    expect(policy.sweepQuota('refill').size).toBe(0);
    policy.left(ready(debit, 5000));
    fill(policy, debit, 514);
    expect(Object.fromEntries(policy.sweepQuota('refill'))).toEqual({ debit: 512 });
    fill(policy, debit, 1, 514);
    expect(policy.sweepQuota('refill').size).toBe(0);
  });

  const portionsOf = (policy: AdmissionPolicy, quota: number, scopes: string[]) =>
    Object.fromEntries(policy.portions('pay', quota, scopes).map(({ scope, lines }) => [scope, lines]));

  test('scopes get equal portions of it, and the first ones get it if it is too small for all', () => {
    expect(portionsOf(working([pay]), 7, ['a'])).toEqual({ a: 7 });
    expect(portionsOf(working([pay]), 7, ['a', 'b', 'c'])).toEqual({ a: 2, b: 2, c: 2 });
    expect(portionsOf(working([pay]), 2, ['c', 'a', 'b'])).toEqual({ c: 1, a: 1 });
    expect(portionsOf(working([pay]), 2, [])).toEqual({});
  });

  test('a lane that overflows takes one line of each scope, and none of the scope that fills it', () => {
    const policy = working([pay]);
    fill(policy, pay, 4, 0, 'large');
    expect(portionsOf(policy, 8, ['large', 'a', 'b'])).toEqual({ a: 1, b: 1 });
  });
});

describe('leadingRequests', () => {
  const app = defineApp({ name: 'shop', commands: [pay, mail, ship, debit, credit] });

  function lead(line: ReadyLine, limit: number, rows: Partial<PendingRequest>[], fence?: string) {
    const read = rows.map((row, index) => pending({ seq: String(index), command: line.command.name, ...row }));
    const { requests, next } = leadingRequests(app, { ready: line, limit }, read, fence);
    return { taken: requests.map((request) => read.indexOf(request)), next: read.indexOf(next as PendingRequest) };
  }
  const NONE = -1;

  test('it takes requests up to the limit, and names the next', () => {
    expect(lead(ready(debit, 1), 2, [{}, {}, {}])).toEqual({ taken: [0, 1], next: 2 });
    expect(lead(ready(debit, 1), 2, [{}, {}])).toEqual({ taken: [0, 1], next: NONE });
    expect(lead(ready(debit, 1), 2, [])).toEqual({ taken: [], next: NONE });
  });

  test.for<[string, Partial<PendingRequest>]>([
    ['waits for a retry', { readyInMs: 1 }],
    ['is parked', { status: 'parked', dueInMs: null }],
    ['is paused', { paused: true }],
    ['waits for a throttle', { throttledBy: 'provider', dueInMs: null }],
    ['runs under a live lease', { status: 'running', readyInMs: 5000 }],
  ])('nothing passes a request that %s', ([, blocker]) => {
    expect(lead(ready(debit, 1), 5, [{}, blocker, {}])).toEqual({ taken: [0], next: NONE });
  });

  test('a throttled head runs once its line has a turn, unless it is paused', () => {
    const [woken, head] = [ready(pay, 1, { hasTurn: true }), { throttledBy: 'provider', dueInMs: null }];
    expect(lead(ready(pay, 1), 1, [head, {}])).toEqual({ taken: [], next: NONE });
    expect(lead(woken, 1, [head, {}])).toEqual({ taken: [0], next: 1 });
    expect(lead(woken, 1, [{ ...head, paused: true }, {}])).toEqual({ taken: [], next: NONE });
  });

  test('a request whose lease has ended is named, so that its claim is ended first', () => {
    expect(lead(ready(pay, 1), 1, [{ status: 'running', readyInMs: -1 }])).toEqual({ taken: [], next: 0 });
  });

  test.for(['pay', 'ship', 'missing'])('a batch mixes transitions, and stops at the command %s', (command) => {
    expect(lead(ready(debit, 1), 5, [{}, { command: 'credit' }, { command }, {}])).toEqual({ taken: [0, 1], next: 2 });
  });

  test("a handler's slot does not run another command", () => {
    expect(lead(ready(pay, 1), 1, [{ command: 'mail' }])).toEqual({ taken: [], next: 0 });
  });

  test('a suspect runs only in the lane for suspects', () => {
    expect(lead(ready(pay, 1), 1, [{ crashes: 1 }])).toEqual({ taken: [], next: 0 });
    expect(lead(ready(pay, 1, { suspect: true }), 1, [{ crashes: 1 }]).taken).toEqual([0]);
  });

  test('under a claim, it takes only the requests that still have its fence', () => {
    const claimed = { status: 'running', readyInMs: 5000, fence: 'ours' } as const;
    expect(lead(ready(debit, 1), 3, [claimed, claimed, {}], 'ours')).toEqual({ taken: [0, 1], next: 2 });
    expect(lead(ready(debit, 1), 3, [{ ...claimed, fence: 'theirs' }, claimed], 'ours').taken).toEqual([]);
  });
});
