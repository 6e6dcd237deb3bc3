import type { TargetedSubmitEvent, VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { describeAccount, describeLeftOut } from '../../request/action-outcome.js';
import { asProblem, call, type Problem } from '../data/api.js';
import { counted, dateAndTime, number } from '../data/format.js';
import { refreshAll, useQuery } from '../data/query.js';
import type { BulkPreview, BulkStep, BulkTarget } from '../data/shapes.js';
import { Facts, Notice } from '../parts/layout.js';
import { Loaded } from '../parts/states.js';
import { Scope } from '../parts/values.js';
import { useDashboard } from '../shell/context.js';
import { Modal, NoteField } from './dialog.js';

const VERBS = { redrive: 'Redrive', cancel: 'Cancel' };
const CONSEQUENCES = {
  redrive: 'Each runs again with a fresh set of attempts, oldest first. Steps that have finished are not repeated.',
  cancel: 'Each ends as cancelled and never runs, and so does every duplicate of it. This cannot be undone.',
};

export function BulkButton({ target, label }: { target: BulkTarget; label?: string }): VNode {
  const { openDialog } = useDashboard();
  return (
    <button type="button" onClick={() => openDialog(<BulkDialog target={target} />)}>
      {label ?? `${VERBS[target.action]} all`}
    </button>
  );
}

function BulkDialog({ target }: { target: BulkTarget }): VNode {
  // It is read once, so that the action covers just what was shown.
  const preview = useRef<BulkPreview | undefined>(undefined);
  const load = async (): Promise<BulkPreview> => {
    preview.current ??= await call('bulk.preview', target);
    return preview.current;
  };
  const query = useQuery(JSON.stringify(target), load, () => undefined);
  return (
    <Modal title={`${VERBS[target.action]} all that match`}>
      <Loaded query={query}>{(shown) => <BulkForm target={target} preview={shown} />}</Loaded>
    </Modal>
  );
}

function Preview({ target: { action, filter }, preview }: { target: BulkTarget; preview: BulkPreview }): VNode {
  const { count, more, scopes, scopeCount, first, leftOut } = preview;
  const omissions = describeLeftOut(leftOut);
  const lines = first.map(({ createdAt, requestId, scope }) => `${dateAndTime(createdAt)}  ${requestId}  ${scope}`);
  return (
    <>
      <p>
        <b>
          {more && 'At least '}
          {counted(
            count,
            `${filter.status ?? 'parked'} request matches`,
            `${filter.status ?? 'parked'} requests match`,
          )}
          .
        </b>{' '}
        {count > 0 && CONSEQUENCES[action]}
      </p>
      {omissions.length > 0 && <Notice tone="plain" title={omissions.join(' ')} />}
      {count > 0 && (
        <Facts
          facts={{
            Command: filter.command ?? 'any',
            'Last error': filter.cause !== undefined && <code>{first[0]?.lastError ?? 'none'}</code>,
            Scopes: (
              <span class="row">
                {scopes.map(({ scope, count }) => (
                  <span key={scope}>
                    <Scope scope={scope} /> ({number(count)})
                  </span>
                ))}
                {scopeCount > scopes.length && <span>and {number(scopeCount - scopes.length)} more</span>}
              </span>
            ),
            Oldest: <pre>{lines.join('\n')}</pre>,
          }}
        />
      )}
    </>
  );
}

function BulkForm({ target, preview }: { target: BulkTarget; preview: BulkPreview }): VNode {
  const { action } = target;
  const { closeDialog, showToast } = useDashboard();
  // The id lets a step be sent again after a lost reply. `randomUUID` is missing on a page that is not secure.
  const [id] = useState(() => crypto.getRandomValues(new Uint32Array(2)).join('-'));
  const [account, setAccount] = useState<BulkStep>();
  const [running, setRunning] = useState(false);
  const [problem, setProblem] = useState<Problem>();
  const wanted = useRef({ stop: false, closed: false }).current;
  useEffect(() => () => void Object.assign(wanted, { stop: true, closed: true }), []);
  const previewed = preview.more ? undefined : preview.count;

  const run = async (event: TargetedSubmitEvent<HTMLFormElement>): Promise<void> => {
    event.preventDefault();
    if (running || account?.finished) return;
    const note = String(new FormData(event.currentTarget).get('note')).trim();
    wanted.stop = false;
    setRunning(true);
    setProblem(undefined);
    try {
      let step: BulkStep;
      do {
        step = await call('bulk.step', { ...target, id, asOf: preview.asOf, note });
        setAccount(step);
      } while (!step.finished && !wanted.stop);
      if (wanted.closed) showToast(describeAccount(action, step, previewed));
    } catch (error) {
      setProblem(asProblem(error));
      if (wanted.closed) showToast(asProblem(error).message);
    }
    setRunning(false);
    refreshAll();
  };

  const canStart = preview.count > 0 && !account?.finished;
  return (
    <form onSubmit={run}>
      <Preview target={target} preview={preview} />
      {canStart && <NoteField />}
      <footer>
        {running && <progress aria-label="Progress" max={preview.count} value={account?.done ?? 0} />}
        {!running && (problem ?? account) && (
          <div role="alert">
            {problem ? (
              <Notice tone="bad" title={problem.message}>
                <p>
                  At least {number(account?.done ?? 0)} are done. Going on repeats nothing, and gives the whole account.
                </p>
              </Notice>
            ) : (
              account && (
                <Notice
                  tone={account.finished ? 'good' : 'plain'}
                  title={describeAccount(action, account, previewed)}
                />
              )
            )}
          </div>
        )}
        {running ? (
          <button type="button" onClick={() => Object.assign(wanted, { stop: true })}>
            Stop
          </button>
        ) : (
          <button type="button" onClick={closeDialog}>
            Close
          </button>
        )}
        {canStart && (
          <button type="submit" class={action === 'cancel' ? 'danger' : 'primary'} aria-disabled={running}>
            {running
              ? `${number(account?.done ?? 0)} done`
              : (problem ?? account)
                ? 'Go on'
                : `${VERBS[action]} ${previewed === undefined ? 'all' : number(previewed)}`}
          </button>
        )}
      </footer>
    </form>
  );
}
