import type { Callers } from './callers.js';
import { type Evidence, groupBy, KINDS, keyOf, SLIPS, type Violation } from './checker/evidence.js';
import { checkThrottles } from './checker/throttles.js';
import { FAULT_NAMES, type FaultName } from './faults.js';
import { type Paths, SHORT_PATHS } from './paths.js';
import { TIMED_FAULTS } from './schedule.js';
import { LEASE_MS } from './stage.js';

const OUTCOMES = ['succeeded', 'rejected', 'cancelled', 'parked', 'other'];
const WINNERS: Record<string, string> = { slept: 'time', timeout: 'timeout', signal: 'signal', CANCELLED: 'cancel' };
const EXAMPLES = 5;

function row(label: string, ...cells: (string | number)[]): string {
  return `  ${label.padEnd(26)}${cells.map((cell) => cell.toLocaleString('en-US').padStart(11)).join('')}`;
}

/** What one campaign, or several, came to. */
export class Tally {
  violations: Violation[] = [];
  seconds = 0;
  readonly #counts = new Map<string, number>();
  readonly #times: { name: FaultName; ms: number }[] = [];

  of(name: string): number {
    return this.#counts.get(name) ?? 0;
  }

  count(
    { intents, misfits, effects, marks, bookings, deliveries, bulkRuns, throttling, ticking }: Evidence,
    { copies, operators }: Callers,
    paths: Paths,
  ): void {
    for (const path of SHORT_PATHS) this.#add(path, paths.of(path));
    for (const { kind, input, answers, wakeups, followed } of intents) {
      if (followed) this.#add('requests followed');
      const status = answers.at(-1)?.status ?? '';
      this.#add(`${kind} ${OUTCOMES.includes(status) ? status : 'other'}`);
      if (/^(workflow|wait)/.test(kind)) this.#add('workflows');
      for (const { replayed, late } of wakeups?.signals ?? [])
        this.#add(replayed ? 'signals repeated' : late ? 'signals late' : 'signals in time');
      for (const told of wakeups?.cancels ?? []) this.#add(`cancels ${told}`);
      if (SLIPS.some((slip) => slip === input.plant)) this.#add('careless handlers');
    }
    for (const { name, saw } of marks)
      if (name === 'won') this.#add(`ended by ${WINNERS[saw.split(' ')[0] ?? ''] ?? 'children'}`);
    const parts = intents.flatMap(({ scope, input }) => input.parts?.map((id) => keyOf({ scope, id })) ?? []);
    this.#add('children joined', parts.length - new Set(parts).size);
    this.#add('requests', intents.length);
    this.#add('duplicates', copies);
    this.#add('bulk actions', bulkRuns.length);
    this.#add('effects under the hook', effects.filter(({ tenant }) => tenant).length);
    this.#add('decisions applied', operators.applied);
    this.#add('stale decisions refused', operators.refused);
    this.#add('reused ids, bad messages', misfits.length);
    this.#add("provider's bookings", bookings.length);
    this.#add('events delivered', Object.values(deliveries).flat().length);
    const { atRate, atConcurrency } = checkThrottles(throttling, () => undefined);
    this.#add('throttled runs', throttling.runs.length);
    this.#add('at the rate', atRate);
    this.#add('at the concurrency', atConcurrency);
    this.#add('ticks', ticking.ticks.length);
  }

  countPurged(count: number): void {
    this.#add('results purged', count);
  }

  countFault(name: FaultName, overlaps: boolean): void {
    this.#add(name);
    this.#add('faults');
    if (overlaps) this.#add('begun during another');
  }

  time(name: FaultName, ms: number): void {
    this.#times.push({ name, ms });
  }

  include(other: Tally): void {
    for (const [name, count] of other.#counts) this.#add(name, count);
    this.#times.push(...other.#times);
    this.violations = this.violations.concat(other.violations);
    this.seconds += other.seconds;
  }

  get headline(): string {
    const [requests, faults] = ['requests', 'faults'].map((name) => this.of(name).toLocaleString('en-US'));
    return `${requests} requests, ${faults} faults, ${this.violations.length} violations, ${Math.round(this.seconds)} s`;
  }

  describeViolations(): string[] {
    return [...groupBy(this.violations, ({ rule }) => rule)].flatMap(([rule, found]) => [
      row(rule, found.length),
      ...found.slice(0, EXAMPLES).map(({ subject, detail }) => `    ${subject}: ${detail}`),
    ]);
  }

  describe(): string {
    const counted = (names: string[]): string[] => names.map((name) => row(name, this.of(name)));
    return [
      `Requests${row('', ...OUTCOMES).slice(8)}`,
      ...KINDS.map((kind) => row(kind, ...OUTCOMES.map((outcome) => this.of(`${kind} ${outcome}`)))),
      ...counted(['workflows', 'duplicates', 'reused ids, bad messages', "provider's bookings", 'events delivered']),
      ...counted(['careless handlers', 'decisions applied', 'stale decisions refused', 'results purged']),
      ...counted(['bulk actions', 'requests followed', 'effects under the hook']),
      'Short paths, at least',
      ...counted(SHORT_PATHS),
      'Waits',
      ...counted([...Object.values(WINNERS), 'children'].map((winner) => `ended by ${winner}`)),
      ...counted(['signals in time', 'signals repeated', 'signals late', 'cancels accepted', 'cancels refused']),
      ...counted(['children joined']),
      'Throttles and the schedule',
      ...counted(['throttled runs', 'at the rate', 'at the concurrency', 'ticks']),
      'Faults',
      ...counted([...FAULT_NAMES, 'begun during another']),
      `Recovery${row('', 'timed', 'longest', 'target').slice(8)}`,
      ...TIMED_FAULTS.map((name) => this.#describeRecovery(name)),
      `Violations${this.violations.length === 0 ? ': none' : ''}`,
      ...this.describeViolations(),
    ].join('\n');
  }

  #describeRecovery(name: FaultName): string {
    const times = this.#times.filter((time) => time.name === name).map(({ ms }) => ms);
    if (times.length === 0) return row(name, 0);
    const [unit, unitMs, target] =
      name === 'worker-killed' ? (['leases', LEASE_MS, 1.5] as const) : (['s', 1000, 10] as const);
    const longest = Math.max(...times) / unitMs;
    return `${row(name, times.length, longest.toFixed(2), target)} ${unit}${longest > target ? ', MISSED' : ''}`;
  }

  #add(name: string, count = 1): void {
    this.#counts.set(name, this.of(name) + count);
  }
}
