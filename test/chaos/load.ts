import { type Input, type Intent, type Kind, MOVES, SLIPS } from './checker/evidence.js';
import { Dice } from './dice.js';
import { planWait, type WakePlan } from './wait-load.js';

export const SCOPES = ['acme', 'bolt', 'cove'];
export const OPENING_BALANCE = 400;
/** In each scope. The first few are hot, and the last few are kept for timing recovery. */
export const ACCOUNTS = 2000;
export const PROBE_ACCOUNTS = 20;
const HOT_ACCOUNTS = 2;
// A transfer's second row is not its entity, and handlers here lock nothing. So transfers have accounts to themselves.
const TRANSFER_ACCOUNTS = 12;
// How many requests later a copy may follow.
const ECHO = 3000;

const MIX: Record<Kind, number> = {
  transition: 671,
  transfer: 50,
  handler: 20,
  'handler.plain': 60,
  'handler.shared': 100,
  'handler.joined': 15,
  draft: 8,
  'bulk.redriven': 2,
  'bulk.cancelled': 2,
  'workflow.keyed': 22,
  'workflow.lookup': 10,
  'workflow.blind': 10,
  'wait.sleep': 4,
  'wait.signal': 10,
  'wait.children': 6,
  'guard.park': 2,
  'guard.rerun': 2,
  'guard.transaction': 2,
  'guard.route': 4,
};
// Lines are read ahead, and transactions shared, only while many requests of one command wait.
const BURST = { every: 3000, from: 1000, length: 300, kinds: ['handler.plain', 'handler.shared'] } as const;
const ROUTES = { http: 5, submit: 53, execute: 3, kafka: 24, bullmq: 15 };

export type Route = keyof typeof ROUTES;
export type MisfitRoute = 'http' | 'kafka' | 'bullmq';
export type Flaw = 'reused' | 'invalid' | 'unreadable';

/** What an editor does, who sends a draft for much later, replaces it with another, and moves that to the present. */
export interface EditPlan {
  earlier: Intent;
  /** When the earlier draft is moved to the present too: while the later is being sent, or once that is accepted. */
  moved: 'never' | 'racing' | 'too-late';
  /** The route of a duplicate of the earlier draft, which comes last and must supersede nothing. */
  again: Route;
  pauseMs: number;
}

export type Action = { intent: Intent; api: number } & (
  | { verb: Route | 'guard' | 'lookup' | 'follow' | 'cancel' | 'operate' | 'unpark' }
  | { verb: 'edit'; plan: EditPlan }
  | { verb: 'misfit'; flaw: Flaw; route: MisfitRoute }
  | { verb: 'wake'; plan: WakePlan; first: Action }
);

export function newIntent(scope: string, id: string, kind: Kind, input: Input): Intent {
  const never = Number.POSITIVE_INFINITY;
  return {
    scope,
    id,
    kind,
    input,
    sentAt: never,
    acceptedAt: never,
    kafkaAt: 0,
    onlyKafka: true,
    cancelAsked: false,
    answers: [],
  };
}

function burstAt(index: number): Kind | undefined {
  const { every, from, length, kinds } = BURST;
  const place = (index % every) - from;
  return place >= 0 && place < length ? kinds[Math.floor(index / every) % kinds.length] : undefined;
}

function plantFor(dice: Dice, kind: Kind, hot: boolean): Input['plant'] {
  if (/^(wait|draft|bulk)/.test(kind)) return undefined;
  if (kind.startsWith('guard')) return dice.percent(10) ? 'flaky' : undefined;
  // What takes seconds stays off the hot accounts, whose lines could not keep up.
  if (kind === 'workflow.blind' && !hot && dice.percent(20)) return 'disputed';
  if (kind.startsWith('workflow')) return dice.percent(5) ? 'decline' : !hot && dice.percent(10) ? 'slow' : undefined;
  if (kind === 'transfer') return dice.percent(1) ? 'reject' : undefined;
  if (!hot && dice.percent(kind === 'handler' ? 0.5 : 0.03)) return 'throw';
  if (kind.startsWith('handler') && dice.percent(3)) return 'flaky';
  if (kind === 'handler.shared' && !hot && dice.percent(3))
    return dice.pick(['slow', 'commits', 'sets-session'] as const);
  if (kind === 'handler' && !hot && dice.percent(25)) return dice.pick([...SLIPS]);
  return dice.percent(1) ? 'reject' : undefined;
}

function inputFor(dice: Dice, kind: Kind): Input {
  const hot = !kind.startsWith('wait') && dice.percent(kind.startsWith('workflow') ? 2 : 10);
  const cold = (): number => dice.between(HOT_ACCOUNTS + TRANSFER_ACCOUNTS, ACCOUNTS - PROBE_ACCOUNTS - 1);
  const input: Input = {
    account: hot ? dice.between(0, HOT_ACCOUNTS - 1) : cold(),
    amount: MOVES.includes(kind) ? dice.between(-200, 230) : dice.between(1, 50),
  };
  const plant = plantFor(dice, kind, hot);
  if (plant) input.plant = plant;
  if (kind === 'handler' || kind === 'wait.children') input.to = cold();
  if (kind === 'transfer') {
    const from = dice.between(0, TRANSFER_ACCOUNTS - 1);
    input.account = HOT_ACCOUNTS + from;
    input.to = HOT_ACCOUNTS + ((from + dice.between(1, TRANSFER_ACCOUNTS - 1)) % TRANSFER_ACCOUNTS);
  }
  if (dice.percent(kind === 'transition' ? 1 : 10)) input.emit = true;
  return input;
}

function planEdit(dice: Dice, { scope, id, input }: Intent): EditPlan {
  input.document = id;
  return {
    earlier: newIntent(scope, `${id}:earlier`, 'draft', { ...input }),
    moved: dice.pick(['never', 'racing', 'too-late'] as const),
    again: dice.weighted(ROUTES),
    pauseMs: dice.between(0, 500),
  };
}

/** For each new request, what is sent at that point: the request first, and then copies and questions that are due. */
export function* planLoad(seed: number, requests: number): Generator<Action[]> {
  const dice = new Dice(`load ${seed}`);
  const due = new Map<number, Action[]>();
  for (let index = 0; index < requests; index++) {
    const burst = burstAt(index);
    const kind = burst ?? dice.weighted(MIX);
    // Every id is used in every scope.
    const scope = SCOPES[index % SCOPES.length] as string;
    const id = `r${Math.floor(index / SCOPES.length)}`;
    const wait = kind.startsWith('wait') ? planWait(dice, kind, id, index) : undefined;
    const intent = newIntent(scope, id, kind, { ...inputFor(dice, kind), ...wait?.input });
    const guarded = kind.startsWith('guard');
    const about = (): { intent: Intent; api: number } => ({ intent, api: dice.between(0, 1) });
    const copy = (): Action => ({ ...about(), verb: guarded ? 'guard' : dice.weighted(ROUTES) });
    const later = (action: Action, most: number): void => {
      const at = Math.min(index + dice.between(0, most), requests - 1);
      due.set(at, [...(due.get(at) ?? []), action]);
    };
    const sendPlainly = (): Action => {
      const first: Action = burst ? { intent, api: 0, verb: 'submit' } : copy();
      const answered = first.verb === 'http' || first.verb === 'submit';
      if (dice.percent(guarded ? 50 : 10)) later(copy(), 0);
      if (intent.input.plant === 'disputed') later({ ...about(), verb: 'operate' }, 0);
      if (kind.startsWith('bulk')) later({ ...about(), verb: 'unpark' }, 0);
      if (dice.percent(10)) later(copy(), ECHO);
      if (dice.percent(5)) for (const most of [100, ECHO]) later({ ...about(), verb: 'lookup' }, most);
      if (answered && dice.percent(/^(workflow|wait)/.test(kind) ? 20 : 0.3)) later({ ...about(), verb: 'follow' }, 0);
      if (first.verb === 'http' && !wait && !kind.startsWith('bulk') && dice.percent(3))
        later({ ...about(), verb: 'cancel' }, 20);
      if (answered && dice.percent(1.5)) {
        const flaw = dice.pick(['reused', 'reused', 'invalid', 'unreadable'] as const);
        later({ ...about(), verb: 'misfit', flaw, route: dice.pick(['http', 'kafka', 'bullmq'] as const) }, ECHO);
      }
      return wait?.plan ? { ...about(), verb: 'wake', plan: wait.plan, first } : first;
    };
    const opening: Action =
      kind === 'draft' ? { ...about(), verb: 'edit', plan: planEdit(dice, intent) } : sendPlainly();
    yield [opening, ...(due.get(index) ?? [])];
    due.delete(index);
  }
}
