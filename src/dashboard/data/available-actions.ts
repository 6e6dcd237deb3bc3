import { isGuard } from '../../request/guard-name.js';
import type { AppInfo, History, Request, Step } from './shapes.js';

export { isGuard };

export type RequestAction = 'resolve' | 'redrive' | 'wake' | 'reschedule' | 'abandon' | 'cancel' | 'correct';

export function callsIn(steps: Step[], state: Step['state']): Step[] {
  return steps.filter((step) => step.kind === 'call' && step.state === state);
}

/** The call whose value no later step has used, if there is one. */
export function correctableCall(steps: Step[]): Step | undefined {
  return callsIn(steps.slice(-1), 'done')[0];
}

/** The wait at which a workflow stands. A parked workflow may stand at one too. */
export function currentWait(steps: Step[]): Step | undefined {
  const last = steps.at(-1);
  return last?.state === 'waiting' ? last : undefined;
}

export function isCancellable({ request }: Step): boolean {
  return (request as { cancellable?: boolean } | null)?.cancellable === true;
}

/** Lists the actions that fit the request, the likeliest first. Without its history, it judges by the record alone. */
export function availableActions(app: AppInfo, request: Request, history?: History): RequestAction[] {
  const parked = request.status === 'parked';
  if (request.final) return [];
  if (isGuard(request)) return parked ? ['resolve'] : request.status === 'queued' ? ['cancel'] : [];
  const { steps = [], waiting } = history ?? {};
  const doubtful = history ? callsIn(steps, 'in_doubt').length > 0 : request.reason === 'in_doubt';
  const deferred = waiting?.why === 'deferred';
  const wait = currentWait(steps);
  // A wait that has a value has been ended already, and only waits for children that had begun.
  const canEndWait = wait?.value === null && (parked || waiting?.why === 'suspended');
  // A handler's transaction holds its own row and the next one's, so an action on either would only wait and be refused.
  const isBehindRun = waiting?.why === 'behind' && waiting.ahead === 1 && waiting.head.activity === 'running';
  const runsInSteps = (name: string): boolean =>
    app.commands.some((each) => each.name === name && each.kind === 'workflow');
  const isLocked = isBehindRun
    ? !runsInSteps(waiting.head.command)
    : request.activity === 'running' && !runsInSteps(request.command);
  const fits: Record<RequestAction, boolean> = {
    resolve: doubtful,
    redrive: parked,
    wake: deferred,
    abandon: !doubtful && (wait ? canEndWait : parked || (deferred && (request.begun || runsInSteps(request.command)))),
    reschedule: waiting?.why === 'delayed',
    cancel: !doubtful && !isLocked && (wait ? canEndWait && isCancellable(wait) : !request.begun),
    correct: parked && correctableCall(steps) !== undefined,
  };
  return (Object.keys(fits) as RequestAction[]).filter((action) => fits[action]);
}
