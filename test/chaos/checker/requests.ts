import {
  type Answer,
  type Booking,
  type Effect,
  type Intent,
  isFinal,
  keyOf,
  MOVES,
  NOTES,
  type Report,
} from './evidence.js';

export interface Traces {
  effects: Effect[];
  bookings: Booking[];
}

const UNFINISHED = ['queued', 'running', 'parked'];

function told(answer: Answer | undefined): string {
  return `${answer?.status} ${answer?.detail}`.trim();
}

/** Every request ends final, and as its input calls for. Only planted failures and unsettled calls may park. */
export function checkEnding(intent: Intent, saidAbsent: boolean, report: Report): void {
  const { kind, input, answers, cancelAsked } = intent;
  const ending = answers.at(-1);
  const planted = { throw: 'parked exhausted', reject: 'rejected PLANTED', decline: 'rejected DECLINED' };
  const cannotBeSettled =
    kind === 'workflow.blind' || kind === 'guard.park' || (kind === 'workflow.lookup' && saidAbsent);
  const debits = MOVES.includes(kind) ? input.amount < 0 : !kind.startsWith('guard') && !NOTES.includes(kind);
  const allowed = [
    kind === 'bulk.cancelled' ? 'cancelled' : (planted[input.plant as keyof typeof planted] ?? 'succeeded'),
    cannotBeSettled && 'parked in_doubt',
    (cancelAsked || kind === 'draft') && 'cancelled',
    kind.startsWith('wait') && 'rejected UNDONE',
    debits && 'rejected INSUFFICIENT_FUNDS',
  ];
  if (allowed.includes(ending?.status === 'succeeded' ? 'succeeded' : told(ending))) return;
  report(isFinal(ending?.status) ? 'wrong-ending' : 'lost', keyOf(intent), `this ${kind} ended as ${told(ending)}`);
}

export function checkAnswers(intent: Intent, report: Report): void {
  const first = intent.answers.find(({ status }) => isFinal(status));
  for (const answer of intent.answers) {
    const fault = (rule: string): void => report(rule, keyOf(intent), `told ${told(first)}, and ${told(answer)}`);
    if (isFinal(answer.status)) {
      if (told(answer) !== told(first)) fault('two-answers');
    } else if (first && answer.askedAt > first.heardAt) fault('final-changed');
    else if (answer.status === 'missing') {
      if (answer.askedAt > intent.acceptedAt) report('lost', keyOf(intent), 'was accepted, and then not found');
    } else if (!UNFINISHED.includes(answer.status)) report('refused', keyOf(intent), `was refused: ${told(answer)}`);
  }
}

/** A result is kept for its whole time. One that was never seen counts as lost. */
export function checkExpiry({ sentAtMs = 0, expiredAtMs, ...intent }: Intent, resultMs: number, report: Report): void {
  if (expiredAtMs === undefined) return;
  const afterMs = expiredAtMs - sentAtMs;
  if (afterMs < resultMs) report('expired-early', keyOf(intent), `had expired ${afterMs} ms after it was sent`);
  else if (!isFinal(intent.answers.at(-1)?.status)) report('lost', keyOf(intent), 'expired with no known ending');
}

/** The steps that a request with this ending must have committed, each as `step account amount`. */
function stepsOf({ kind, input: { account, amount, to } }: Intent, ending: Answer): string[] {
  const reserve = `reserve ${account} ${-amount}`;
  if (/^rejected (DECLINED|UNDONE)$/.test(told(ending))) return [reserve, `release ${account} ${amount}`];
  if (told(ending) === 'parked in_doubt') return [reserve];
  if (ending.status !== 'succeeded') return [];
  if (MOVES.includes(kind)) return [`move ${account} ${amount}`];
  if (kind === 'handler' || kind === 'transfer') return [`debit ${account} ${-amount}`, `credit ${to} ${amount}`];
  if (kind === 'wait.children') return [reserve, `credit ${to} ${amount}`, `settle ${account} 0`];
  if (kind.startsWith('wait')) return [reserve, `settle ${account} ${amount}`];
  return NOTES.includes(kind) ? [`note null ${amount}`] : [reserve, `settle ${account} 0`];
}

/** One effect for each step, one charge for a workflow that succeeded, and a result that describes them. */
export function checkSteps(intent: Intent, { effects, bookings }: Traces, report: Report): void {
  const key = keyOf(intent);
  const ending = intent.answers.at(-1);
  const steps = effects.map(({ step, account, amount }) => `${step} ${account} ${amount}`);
  const found = `${intent.kind} ${told(ending)}, with the steps [${steps}] and ${bookings.length} charges`;
  if (new Set(effects.map(({ step }) => step)).size < effects.length) return void report('doubled', key, found);
  if (bookings.length > 1) return void report('charged-twice', key, found);
  if (!ending || !(isFinal(ending.status) || ending.status === 'parked')) return;

  const succeeded = ending.status === 'succeeded';
  const charges = succeeded && intent.kind.startsWith('workflow') ? 1 : 0;
  const chargesFit = bookings.length === charges || told(ending) === 'parked in_doubt';
  const amountsFit = bookings.every(({ amount }) => amount === intent.input.amount);
  if (!chargesFit || !amountsFit || String(steps.toSorted()) !== String(stepsOf(intent, ending).sort())) {
    return void report(succeeded ? 'effect-missing' : 'effect-unwanted', key, found);
  }
  if (!succeeded) return;
  const { version, balance, booking } = JSON.parse(ending.detail) ?? {};
  const last = effects.find(({ step }) => step !== 'reserve' && step !== 'credit');
  if (version !== last?.version || balance !== last?.balance || booking !== bookings[0]?.number) {
    report('wrong-result', key, `${found}; the last is ${JSON.stringify(last)}`);
  }
}

/** A guard that parks runs at most once, and one that reruns at most once an attempt. Its value is a run's. */
export function checkGuard(intent: Intent, { bookings }: Traces, report: Report): void {
  const ending = intent.answers.at(-1);
  const most = intent.kind === 'guard.park' ? 1 : (ending?.attempts ?? 0);
  const value = ending?.status === 'succeeded' ? JSON.parse(ending.detail) : undefined;
  if (bookings.length > most || (value !== undefined && !bookings.some(({ number }) => number === value?.booking))) {
    const runs = bookings.map(({ number }) => number);
    report(
      'guard',
      keyOf(intent),
      `${intent.kind} ${told(ending)} after ${ending?.attempts} attempts ran as [${runs}]`,
    );
  }
}
