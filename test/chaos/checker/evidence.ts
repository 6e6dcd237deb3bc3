// All that the checker knows. Times are ticks of one counter in the campaign's process, except
// that those that are named atMs or heardAtMs are on the machine's clock, which Postgres shares.
// Those of ticks are on that clock too, and those of runs and freezes are on the machine's monotonic clock.

export const KINDS = [
  'transition',
  'transfer',
  'handler',
  'handler.plain',
  'handler.shared',
  'handler.joined',
  'draft',
  'bulk.redriven',
  'bulk.cancelled',
  'workflow.keyed',
  'workflow.lookup',
  'workflow.blind',
  'wait.sleep',
  'wait.signal',
  'wait.children',
  'guard.park',
  'guard.rerun',
  'guard.transaction',
  'guard.route',
] as const;

/** Also the name of the command. A workflow's says what its provider offers: keys, a look-up or neither. */
export type Kind = (typeof KINDS)[number];

/** The kinds that add their amount, which may be negative, to one account. */
export const MOVES: readonly Kind[] = ['transition', 'handler.plain', 'handler.shared', 'handler.joined'];

/** The kinds whose effect is one note, which belongs to no account. */
export const NOTES: readonly Kind[] = ['draft', 'bulk.redriven', 'bulk.cancelled', 'guard.transaction', 'guard.route'];

/** What a careless handler does. Each costs at most its first attempt, and it must still take effect once. */
export const SLIPS = ['commits', 'rolls-back', 'sets-session', 'forgets-await', 'calls-back'] as const;

export interface Input {
  account: number;
  amount: number;
  /** The account that a handler, a transfer or a parent pays into. */
  to?: number;
  emit?: boolean;
  /** The length of a sleep or a timeout, or the delay of children. */
  waitMs?: number;
  /** The ids of the children that it waits for. */
  parts?: string[];
  /** The entity of a draft. */
  document?: string;
  plant?: 'throw' | 'flaky' | 'reject' | 'decline' | 'slow' | 'hold' | 'disputed' | (typeof SLIPS)[number];
}

export interface Answer {
  askedAt: number;
  heardAt: number;
  /** A record's status, `missing`, or the code of a refusal. */
  status: string;
  /** The result as JSON, the rejection's code, or the reason for parking. */
  detail: string;
  attempts?: number;
}

export type SignalRoute = 'library' | 'transaction' | 'handler' | 'rolled-back';

/** One sending of a signal, and its receipt. */
export interface SentSignal {
  n: number;
  route: SignalRoute;
  /** Whether a caller had heard before that the request was final. */
  afterEnd: boolean;
  heardAtMs: number;
  replayed: boolean;
  late: boolean;
}

/** What was done to end a wait. */
export interface Wakeups {
  signals: SentSignal[];
  cancels: ('accepted' | 'refused' | 'unanswered')[];
  /** For how long a parent was seen suspended while all its children were final. */
  unwokenMs: number;
}

/** One request, however many copies of it were sent. */
export interface Intent {
  scope: string;
  id: string;
  kind: Kind;
  input: Input;
  /** When its first copy left, and when a caller first heard that it was recorded. */
  sentAt: number;
  acceptedAt: number;
  /** When its first copy was queued for Kafka; 0 if none was. */
  kafkaAt: number;
  onlyKafka: boolean;
  cancelAsked: boolean;
  wakeups?: Wakeups;
  /** When a draft, which is sent for much later, was first asked to be moved to the present. */
  movedAt?: number;
  /** How many records a follower was given. */
  followed?: number;
  /** When its first copy left, and when a caller was first told that its result had expired. */
  sentAtMs?: number;
  expiredAtMs?: number;
  /** In order of hearing. The last is a look-up after everything has come to rest, unless it had expired by then. */
  answers: Answer[];
}

/** A reused id or a bad message. Over HTTP it has an answer; on a queue it must reach quarantine. */
export interface Misfit {
  mark: string;
  expected: string;
  answer?: string;
}

/** A row that the app wrote. No constraint keeps it from being written twice. */
export interface Effect {
  scope: string;
  id: string;
  step: string;
  /** Null for a guard, which has no entity. */
  account: number | null;
  amount: number;
  /** The account's, after this effect. */
  balance: number;
  version: number;
  /** The tenant that its transaction had named, if any. */
  tenant?: string | null;
}

/** A row that a waiting workflow wrote before or after a wait, or that a child wrote. It has no constraint either. */
export interface Mark {
  scope: string;
  id: string;
  name: 'began' | 'won' | 'again' | 'part';
  /** What ended the wait. */
  saw: string;
  atMs: number;
}

export interface Account {
  scope: string;
  id: number;
  balance: number;
  version: number;
}

export interface Booking {
  number: number;
  scope: string;
  id: string;
  amount: number;
}

export interface Delivery extends Pick<Effect, 'scope' | 'id' | 'step' | 'version'> {
  eventId: string;
}

/** One bulk action, and what each of those who ran it at once was told that it had done. */
export interface BulkRun {
  id: string;
  action: 'redrive' | 'cancel';
  done: (number | string)[];
}

export interface Limit {
  rate: { count: number; perMs: number };
  concurrency: number;
  perScope: boolean;
}

/** One throttled `send`, `reconcile` or handler, as the app's own code timed it. */
export interface Run {
  throttle: string;
  scope: string;
  pid: number;
  startMs: number;
  endMs: number;
}

export interface Freeze {
  pid: number;
  fromMs: number;
  untilMs: number;
}

export interface Throttling {
  /** By the throttle's name. */
  limits: Record<string, Limit>;
  runs: Run[];
  freezes: Freeze[];
  /** How long a run is sure to keep its turn. After that, a worker that cannot reach Postgres may count as dead. */
  keptMs: number;
}

/** A row that a schedule's tick wrote, with no constraint: the time that it was for, and the time at which it ran. */
export interface Tick {
  forMs: number;
  atMs: number;
}

export interface Ticking {
  everyMs: number;
  /** Every time of the schedule between these two must have had its tick. */
  fromMs: number;
  untilMs: number;
  ticks: Tick[];
}

export interface Evidence {
  intents: Intent[];
  misfits: Misfit[];
  quarantined: Set<string>;
  openingBalance: number;
  /** How long the app keeps a result. */
  resultMs: number;
  accounts: Account[];
  effects: Effect[];
  marks: Mark[];
  bookings: Booking[];
  /** The requests for which the provider's look-up has said "absent". */
  saidAbsent: Set<string>;
  /** The requests that a process has logged as parked. A late answer can resume one before any caller sees that. */
  everParked: Set<string>;
  /** By sink, in order of arrival. */
  deliveries: Record<string, Delivery[]>;
  bulkRuns: BulkRun[];
  throttling: Throttling;
  ticking: Ticking;
}

export interface Violation {
  rule: string;
  subject: string;
  detail: string;
}

export type Report = (rule: string, subject: string, detail: string) => void;

export function keyOf({ scope, id }: { scope: string; id: string | number | null }): string {
  return `${scope}/${id}`;
}

export function isFinal(status: string | undefined): boolean {
  return status === 'succeeded' || status === 'rejected' || status === 'cancelled';
}

export function groupBy<Item>(items: Item[], key: (item: Item) => string): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const name = key(item);
    if (!groups.get(name)?.push(item)) groups.set(name, [item]);
  }
  return groups;
}
