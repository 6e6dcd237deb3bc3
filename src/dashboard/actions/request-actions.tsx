import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Answer } from '../../http/admin/operations.js';
import { whatFollows } from '../../request/action-outcome.js';
import { call } from '../data/api.js';
import {
  availableActions,
  callsIn,
  currentWait,
  isCancellable,
  type RequestAction,
} from '../data/available-actions.js';
import { useQuery } from '../data/query.js';
import { type AppInfo, type History, identityOf, keyOf, type Request, type Step } from '../data/shapes.js';
import { KeptNote } from '../parts/kept-note.js';
import { Notice } from '../parts/layout.js';
import { Loaded } from '../parts/states.js';
import { useDashboard } from '../shell/context.js';
import { CorrectForm } from './correct.js';
import { ActionForm, Modal } from './dialog.js';
import { ResumeButton } from './pause.js';
import { RescheduleForm } from './reschedule.js';
import { ResolveForm } from './resolve.js';

const VERBS: Record<RequestAction, string> = {
  resolve: 'Resolve',
  redrive: 'Redrive',
  wake: 'Wake',
  reschedule: 'Reschedule',
  abandon: 'Abandon',
  cancel: 'Cancel request',
  correct: 'Correct value',
};
const DONE = { redrive: 'Redriven.', wake: 'Woken.', abandon: 'Abandoned.', cancel: 'Cancelled.' };

/** A request that has begun is never cancelled itself. Only its wait is. */
function verbOf(action: RequestAction, { begun }: Request): string {
  return action === 'cancel' && begun ? 'Cancel wait' : VERBS[action];
}

function confirmation(action: keyof typeof DONE, { final, status, earlier }: Answer<'cancel'>): string {
  if (earlier) return `Nothing changed: ${earlier.actor ?? 'Onceward'} had cancelled it already.`;
  if (final || action === 'redrive' || action === 'wake') return DONE[action];
  return `${action === 'cancel' ? 'Its wait was cancelled.' : DONE[action]} ${whatFollows(action, status)}`;
}

export function ActionButtons({ request, history }: { request: Request; history?: History }): VNode {
  const { app, openDialog } = useDashboard();
  return (
    <div class="row">
      {availableActions(app, request, history).map((action, place) => (
        <button
          key={action}
          type="button"
          class={history && place === 0 && request.status === 'parked' && !request.kept ? 'primary' : undefined}
          onClick={() => openDialog(<ActionDialog action={action} request={request} />)}
        >
          {verbOf(action, request)}
        </button>
      ))}
      {history?.waiting?.why === 'paused' && <ResumeButton pause={history.waiting.pause} />}
    </div>
  );
}

/** The dialog of one action. It reads the history afresh, since what it warns of may be newer than the page. */
function ActionDialog({ action, request }: { action: RequestAction; request: Request }): VNode {
  const query = useQuery(
    keyOf(request),
    () => call('history', identityOf(request)),
    () => 3000,
  );
  return (
    <Modal title={`${verbOf(action, request)} ${request.requestId}`}>
      <Loaded query={query}>{(history) => <RequestForm action={action} history={history} />}</Loaded>
    </Modal>
  );
}

function RequestForm({ action, history }: { action: RequestAction; history: History }): VNode {
  // The revision is fixed when the form opens. A refresh must not carry a decision over to a state that came after it.
  const [ifRevision] = useState(history.revision);
  const { request, steps } = history;
  const { app } = useDashboard();
  const unavailableReason = whyUnavailable(app, action, history);
  if (action === 'resolve') return <ResolveForm {...{ history, ifRevision, unavailableReason }} />;
  if (action === 'reschedule') return <RescheduleForm {...{ history, ifRevision, unavailableReason }} />;
  if (action === 'correct') return <CorrectForm {...{ history, ifRevision, unavailableReason }} />;
  const perform = (note: string): Promise<string> =>
    call(action, { ...identityOf(request), ifRevision, note }).then((record) => confirmation(action, record));
  return (
    <ActionForm
      verb={verbOf(action, request)}
      irreversible={action === 'cancel' || action === 'abandon'}
      unavailableReason={unavailableReason}
      perform={perform}
    >
      {request.kept && (
        <Notice tone="warn" title="Someone chose to keep it parked">
          <p>
            <KeptNote kept={request.kept} />
          </p>
        </Notice>
      )}
      <Consequence action={action} steps={steps} />
    </ActionForm>
  );
}

function whyUnavailable(app: AppInfo, action: RequestAction, history: History): string | undefined {
  const { request, steps } = history;
  if (availableActions(app, request, history).includes(action)) return undefined;
  if (request.final) return `This request is final now: ${request.status}.`;
  if (action === 'resolve') return 'No call of this request is in doubt. Its page says what it waits for.';
  if (action === 'correct' || action === 'wake' || action === 'reschedule')
    return 'This request has moved on. Its page says where it stands.';
  if (callsIn(steps, 'in_doubt').length > 0 && action !== 'redrive') return 'A call is in doubt. Resolve it first.';
  const wait = currentWait(steps);
  if (wait && action === 'cancel' && !isCancellable(wait)) return 'Its wait is not cancellable. It can be abandoned.';
  if (wait && action !== 'redrive') return 'Its wait has ended already. Its page says where it stands.';
  if (action === 'cancel' && !request.begun)
    return 'It is running, or is next behind one that is, so it cannot be cancelled now.';
  if (action === 'cancel') return 'This request has begun, and is in no wait, so it cannot be cancelled.';
  if (action === 'abandon') return `This request is neither parked nor in a wait: it is ${request.status}.`;
  return `This request is no longer parked: it is ${request.status}.`;
}

function StillInDoubtNotice(): VNode {
  return (
    <Notice tone="warn" title="This clears no doubt">
      <p>
        A call in doubt is looked up, or sent again under its key, only where its workflow allows that. Otherwise its
        request parks again.
      </p>
    </Notice>
  );
}

function Consequence({ action, steps }: { action: RequestAction; steps: Step[] }): VNode {
  const wait = currentWait(steps);
  if (action === 'wake')
    return <p>The request runs now, ahead of the time that it asked for. It may defer itself again.</p>;
  if (action === 'cancel' && !wait) {
    return (
      <p>
        The request has had no effect, and will never run. It ends as cancelled, and so does every duplicate of it. This
        cannot be undone.
      </p>
    );
  }
  if (action === 'redrive') {
    return (
      <>
        <p>The request runs again now, with a fresh set of attempts. Steps that have finished are not repeated.</p>
        {callsIn(steps, 'in_doubt').length > 0 && <StillInDoubtNotice />}
      </>
    );
  }
  return (
    <>
      {wait ? (
        <p>
          The wait “<bdi>{wait.name}</bdi>” throws <code>{action === 'cancel' ? 'CANCELLED' : 'ABANDONED'}</code>, so
          that the workflow's clean-up runs. Unless the workflow catches that, the request ends as rejected.
          {wait.kind === 'children' &&
            ' First, its own children that have not begun are cancelled, and the others are awaited.'}{' '}
          This cannot be undone.
        </p>
      ) : (
        <p>
          The request stops trying. A workflow's pending step throws <code>ABANDONED</code>, so that its clean-up runs.
          Unless the workflow catches that, the request ends as rejected. This cannot be undone.
        </p>
      )}
      {callsIn(steps, 'done').map(({ name }) => (
        <Notice key={name} tone="warn" title={`The call “${name}” has already taken effect`}>
          <p>
            {action === 'cancel' ? 'Cancelling' : 'Abandoning'} does not undo it. Unless the workflow's clean-up does,
            any money stays moved while the caller may be told “rejected”.
          </p>
        </Notice>
      ))}
    </>
  );
}
