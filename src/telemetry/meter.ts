import { Counter, Histogram, Registry } from 'prom-client';
import type { Tally } from '../define/overview.js';
import { isGuard } from '../request/identity.js';

export type Outcome = 'succeeded' | 'rejected' | 'cancelled' | 'parked' | 'failed';

const SHORT_PATHS = ['handed_over', 'numbered', 'read_ahead', 'shared', 'one_commit'] as const;
/** The ways in which a request can be spared work. One request may take several. */
export type ShortPath = (typeof SHORT_PATHS)[number];

/** What this process has seen. It is kept in memory, for Prometheus and for the counters that all processes share. */
export class Meter {
  readonly registry = new Registry();
  private tallies = new Map<Tally, number>();
  private readonly acceptances = this.counter('accepted', 'New requests recorded.', []);
  private readonly outcomes = this.counter('outcomes', 'Ends of attempts. "failed" is retried.', [
    'command',
    'outcome',
  ]);
  private readonly duplicates = this.counter('duplicates', 'Duplicates, by where they were caught.', ['caught']);
  private readonly conflicts = this.counter('conflicts', 'Ids reused with another command or input.', []);
  private readonly quarantines = this.counter('quarantines', 'Messages put in quarantine.', ['code']);
  private readonly contentions = this.counter('lock_contention', 'Lines found locked by someone else.', ['store']);
  private readonly lostLeases = this.counter('lost_leases', 'Claims that expired, or that their owner lost.', [
    'seen_by',
  ]);
  private readonly shortPaths = this.counter('short_paths', 'Requests that took a shorter way.', ['path']);
  private readonly latency = new Histogram({
    name: 'onceward_request_duration_seconds',
    help: 'From acceptance to a final status.',
    labelNames: ['command'],
    buckets: [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600],
    registers: [this.registry],
  });

  constructor(
    app: string,
    private readonly commands: ReadonlyMap<string, unknown>,
  ) {
    this.registry.setDefaultLabels({ app });
    // Prometheus sees no increase in a series that first appears at 1.
    for (const seen_by of ['owner', 'successor']) this.lostLeases.inc({ seen_by }, 0);
    for (const store of ['redis', 'postgres']) this.contentions.inc({ store }, 0);
    for (const path of SHORT_PATHS) this.tookShortPath(path, 0);
    for (const caught of ['cache', 'record', 'admit']) this.duplicates.inc({ caught }, 0);
  }

  accepted(count: number): void {
    this.acceptances.inc(count);
    this.add('accepted', count);
  }

  /** Counts the end of an attempt. `ageMs` is given for a request that is now final. */
  ended(name: string, outcome: Outcome, ageMs?: number): void {
    // Anyone who can write to the queue can make up a command's name, so unknown names must not become labels.
    const command = this.commands.has(name) ? name : isGuard({ command: name }) ? '(guard)' : '(unknown)';
    this.outcomes.inc({ command, outcome });
    if (ageMs !== undefined) this.latency.observe({ command }, ageMs / 1000);
    this.add(outcome, 1);
  }

  duplicate(caught: 'cache' | 'record' | 'admit'): void {
    this.duplicates.inc({ caught });
    this.add('duplicates', 1);
  }

  conflict(): void {
    this.conflicts.inc();
    this.add('conflicts', 1);
  }

  quarantined(code: string): void {
    this.quarantines.inc({ code });
    this.add('quarantined', 1);
  }

  tookShortPath(path: ShortPath, count = 1): void {
    this.shortPaths.inc({ path }, count);
  }

  contended(store: 'redis' | 'postgres'): void {
    this.contentions.inc({ store });
  }

  lostLease(seenBy: 'owner' | 'successor'): void {
    this.lostLeases.inc({ seen_by: seenBy });
  }

  /** Gives what was counted since the last call, and starts again from zero. */
  takeTallies(): Map<Tally, number> {
    const taken = this.tallies;
    this.tallies = new Map();
    return taken;
  }

  add(tally: Tally, count: number): void {
    if (count > 0) this.tallies.set(tally, (this.tallies.get(tally) ?? 0) + count);
  }

  private counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name: `onceward_${name}_total`, help, labelNames, registers: [this.registry] });
  }
}
