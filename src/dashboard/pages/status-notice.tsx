import type { VNode } from 'preact';
import { ActionButtons } from '../actions/request-actions.js';
import { callsIn, isGuard } from '../data/available-actions.js';
import { counted } from '../data/format.js';
import type { History, Waiting } from '../data/shapes.js';
import { KeptNote } from '../parts/kept-note.js';
import { Notice } from '../parts/layout.js';
import { RequestLink } from '../parts/request-table.js';
import { Time } from '../parts/values.js';
import { describePaused, describeScopeTurn, describeThrottled } from './turn-notice.js';
import { type Description, describeWait } from './wait-notice.js';

/** What became of a request, or why it waits, in plain words, with what can be done about it. */
export function StatusNotice({ history }: { history: History }): VNode {
  const { request } = history;
  const [tone, title, explanation] = describeStatus(history);
  return (
    <Notice tone={tone} title={title} tools={<ActionButtons request={request} history={history} />}>
      <p>{explanation}</p>
      {request.lastError && !request.suspended && history.waiting?.why !== 'held_back' && (
        <p class="last-error">
          Last error: <code>{request.lastError}</code>
        </p>
      )}
    </Notice>
  );
}

function describeStatus(history: History): Description {
  const { request, waiting } = history;
  switch (request.status) {
    case 'succeeded':
      return ['good', 'It succeeded', 'Any duplicate gets the same result, and runs nothing.'];
    case 'rejected':
      return [
        'bad',
        `It was rejected: ${request.error.code}`,
        <>
          <bdi>{request.error.message}</bdi> This answer is final. Another try needs a new request id.
        </>,
      ];
    case 'cancelled':
      return ['plain', 'It was cancelled', 'It was withdrawn before it had any effect, and will not run.'];
    case 'parked':
      return whyParked(history);
    default:
      if (waiting) return whyWaiting(history, waiting);
      return ['plain', 'It has just moved on', 'It changed while this page was read. The next refresh says how.'];
  }
}

function whyParked({ request, steps }: History): Description {
  const [doubt] = callsIn(steps, 'in_doubt');
  if (request.kept) return ['warn', 'Someone chose to keep it parked', <KeptNote key="kept" kept={request.kept} />];
  if (isGuard(request)) {
    return [
      'warn',
      'The guarded code may or may not have done its work',
      'It never reported back. Duplicates are refused until you find out and resolve it.',
    ];
  }
  if (doubt) {
    return [
      'warn',
      `The call “${doubt.name}” may or may not have happened`,
      'No definite answer came back, and Onceward does not guess. Ask the provider, then resolve it.',
    ];
  }
  if (request.reason === 'in_doubt') {
    return [
      'warn',
      'The code no longer matches its recorded calls',
      'Going on might repeat a call. Deploy code with the recorded step names, then redrive it.',
    ];
  }
  if (request.reason === 'unhandled') {
    return [
      'warn',
      'No worker can run it',
      'No worker has its command, or its input no longer validates. Deploy the command and redrive it, or cancel it.',
    ];
  }
  return [
    'warn',
    'It has stopped trying',
    'It will not run again by itself. Fix the cause and redrive it, or abandon it.',
  ];
}

function whyWaiting(history: History, waiting: Waiting): Description {
  const { request, steps } = history;
  switch (waiting.why) {
    case 'suspended':
      return describeWait(waiting, history);
    case 'held_back':
      return [
        'warn',
        'An older worker holds its wait back',
        `The worker ${waiting.worker} is of release 0.1, and would ignore the wait. The wait begins once no such worker is live.`,
      ];
    case 'running':
      return [
        'busy',
        isGuard(request) ? 'Its caller is running it' : 'A worker is running it',
        // A run that has no claim is not yet among the attempts.
        `This is attempt ${request.attempts + Number(request.status === 'queued')}.`,
      ];
    case 'lost':
      return [
        'warn',
        'Its worker has stopped answering',
        <>
          That worker's lease ran out on <Time at={waiting.since} exact />.{' '}
          {waiting.hasWorker
            ? 'Another worker will take it over.'
            : 'No live worker has its command. It goes on as soon as one starts.'}
        </>,
      ];
    case 'throttled':
      return describeThrottled(waiting);
    case 'paused':
      return describePaused(waiting.pause);
    case 'ready':
      if (waiting.scopeTurn) return describeScopeTurn(waiting.scopeTurn.ahead);
      return [
        'busy',
        'It is ready to run',
        <>
          Nothing is ahead of it for its entity, and no worker has started it yet.
          {waiting.workerSeenAt && (
            <>
              {' '}
              One that has its command last reported <Time at={waiting.workerSeenAt} />.
            </>
          )}
        </>,
      ];
    case 'no_worker':
      return [
        'warn',
        'It waits for a worker',
        `No live worker has the command ${request.command}. It runs as soon as one starts.`,
      ];
    case 'freed':
      return ['busy', 'It waits for its caller to try again', 'The id is free. Only its caller can run guarded code.'];
    case 'delayed':
      return [
        'busy',
        'It is scheduled for later',
        <>
          Its sender asked for <Time at={waiting.until} exact />, <Time at={waiting.until} />.
        </>,
      ];
    case 'deferred':
      return [
        'busy',
        'It came too early',
        <>
          Its handler asked to run again <Time at={waiting.until} />. That uses no attempt.
        </>,
      ];
    case 'retry': {
      if (waiting.call) {
        return [
          'busy',
          `The call “${waiting.call.step}” waits for its next try`,
          <>
            It has used {counted(waiting.call.failures, 'try', 'tries')} of its own, and the next is due{' '}
            <Time at={waiting.until} />. That uses none of the workflow's attempts.
          </>,
        ];
      }
      const title = callsIn(steps, 'in_doubt').length > 0 ? 'A call has no answer yet' : 'It waits for a retry';
      return [
        'busy',
        title,
        <>
          After {counted(request.attempts, 'attempt')}, the next is due <Time at={waiting.until} />.
        </>,
      ];
    }
    case 'behind': {
      const { head, ahead } = waiting;
      const held = head.paused ? 'paused' : head.throttledBy && `waiting for the throttle ${head.throttledBy}`;
      const stuck = head.status === 'parked';
      return [
        stuck ? 'warn' : 'busy',
        `It waits behind ${ahead >= 1000 ? 'at least ' : ''}${counted(ahead, 'request')}`,
        <>
          Requests for <bdi>{request.entity}</bdi> run one at a time. First in line is{' '}
          <RequestLink request={{ ...head, scope: request.scope }} /> ({head.command}), which is{' '}
          {head.suspendedAt === undefined
            ? (held ?? (head.activity === 'lost' ? 'left by its worker' : (head.activity ?? head.status)))
            : `suspended at “${head.suspendedAt}”`}
          .{stuck && ' The line moves once that one is put right.'}
        </>,
      ];
    }
  }
}
