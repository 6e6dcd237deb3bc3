import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { CallFacts } from '../actions/resolve.js';
import { between, counted } from '../data/format.js';
import type { History, Signal, Step } from '../data/shapes.js';
import type { Tone } from '../parts/icon.js';
import { Facts } from '../parts/layout.js';
import { Badge, Json, Time } from '../parts/values.js';

interface TimelineItem {
  kind: Entry['event'] | 'step' | 'signal' | 'emitted';
  key: string;
  at: string;
  tone: Tone;
  title: ComponentChildren;
  body: ComponentChildren;
}
type Entry = History['timeline'][number];

const ENTRIES: Record<Entry['event'], [Tone, string]> = {
  accepted: ['plain', 'Accepted'],
  admitted: ['busy', 'Admitted from quarantine'],
  cancel_repeated: ['plain', 'A further cancel changed nothing. It was sent'],
  fired: ['busy', 'Fired by hand'],
  failed: ['bad', 'Attempt failed'],
  parked: ['warn', 'Parked'],
  redriven: ['busy', 'Redriven'],
  woken: ['busy', 'Woken'],
  rescheduled: ['plain', 'Rescheduled'],
  wait_cancelled: ['busy', 'Its wait was cancelled'],
  resolved: ['busy', 'Resolved'],
  abandoned: ['busy', 'Abandoned'],
  event_skipped: ['busy', 'Event skipped'],
  succeeded: ['good', 'Succeeded'],
  rejected: ['bad', 'Rejected'],
  cancelled: ['plain', 'Cancelled'],
};
const STEP_TONES: Record<Step['state'], Tone> = {
  done: 'good',
  rejected: 'bad',
  abandoned: 'plain',
  in_doubt: 'warn',
  not_sent: 'plain',
  waiting: 'busy',
};
const STEP_KINDS: Record<Step['kind'], string> = {
  transaction: 'Step',
  call: 'Call',
  sleep: 'Sleep',
  signal: 'Wait',
  children: 'Children',
  progress: 'Progress',
};
const KEPT_FAILURES = 2;

function fromEntry({ at, event, detail, actor, note }: Entry, place: number): TimelineItem {
  const [tone, name] = ENTRIES[event];
  const body = (
    <>
      {detail && (
        <p>
          <code>{detail}</code>
        </p>
      )}
      {note && <blockquote>{note}</blockquote>}
    </>
  );
  return {
    kind: event,
    key: `${event} ${place}`,
    at,
    tone,
    title: (
      <b>
        {name}
        {actor && (
          <>
            {' '}
            by <bdi>{actor}</bdi>
          </>
        )}
      </b>
    ),
    body,
  };
}

/** What a wait waits for, and how it ended. */
function WaitFacts({ step: { kind, state, request, value } }: { step: Step }): VNode {
  const { until = '', on = [], count = 0 } = request as { until?: string; on?: string[]; count?: number };
  const outcome = value as { kind?: 'signal' | 'timeout'; name?: string; code?: string } | null;
  return (
    <p>
      {kind === 'children' ? (
        `For ${counted(count, 'child', 'children')}.`
      ) : (
        <>
          {kind === 'signal' ? `For the signal ${on.join(' or ')}, until ` : 'Until '}
          <Time at={until} exact />.
        </>
      )}
      {outcome?.kind === 'timeout' && ' It timed out.'}
      {outcome?.kind === 'signal' && ` It took ${outcome.name}.`}
      {outcome?.code && ` It ${state === 'waiting' ? 'will throw' : 'threw'} ${outcome.code}.`}
    </p>
  );
}

function fromStep(step: Step, running: boolean): TimelineItem {
  const { name, kind, state, value } = step;
  const inFlight = running && state === 'in_doubt';
  const tone = inFlight ? 'busy' : STEP_TONES[state];
  const answered = state === 'done' || state === 'rejected';
  // A wait that was refused before it began has recorded only its rejection.
  const isWait = ['sleep', 'signal', 'children'].includes(kind) && step.request !== null;
  return {
    kind: 'step',
    key: `step ${name}`,
    at: step.firstSentAt ?? step.at,
    tone,
    title: (
      <>
        <b>
          {STEP_KINDS[kind]} <bdi>{name}</bdi>
        </b>
        <Badge tone={tone}>{inFlight ? 'in flight' : state.replace('_', ' ')}</Badge>
      </>
    ),
    body: isWait ? (
      <WaitFacts step={step} />
    ) : (
      (kind === 'call' || answered) && (
        <details open={state === 'in_doubt'}>
          <summary>{kind === 'call' ? 'Key, request and answer' : 'Value'}</summary>
          {kind === 'call' && <CallFacts step={step} />}
          {answered &&
            (kind === 'call' ? <Facts facts={{ Answer: <Json value={value} /> }} /> : <Json value={value} />)}
        </details>
      )
    ),
  };
}

function fromSignal({ signalId, name, value, at, consumedBy }: Signal): TimelineItem {
  return {
    kind: 'signal',
    key: `signal ${signalId}`,
    at,
    tone: 'plain',
    title: (
      <>
        <b>
          Signal <bdi>{name}</bdi>
        </b>
        {consumedBy === null ? (
          <Badge tone="warn">unconsumed</Badge>
        ) : (
          <Badge tone="good">{`taken by ${consumedBy}`}</Badge>
        )}
      </>
    ),
    body: (
      <details>
        <summary>Id and value</summary>
        <Facts facts={{ 'Signal id': <code>{signalId}</code>, Value: <Json value={value} /> }} />
      </details>
    ),
  };
}

function fromEvent({ id, type, data, at, waitingFor }: History['events'][number]): TimelineItem {
  return {
    kind: 'emitted',
    key: `event ${id}`,
    at,
    tone: 'plain',
    title: (
      <>
        <b>
          Event <bdi>{type}</bdi>
        </b>
        {waitingFor.length > 0 && <Badge tone="warn">{`not yet taken by ${waitingFor.join(', ')}`}</Badge>}
      </>
    ),
    body: (
      <details>
        <summary>Data</summary>
        <Json value={data} />
      </details>
    ),
  };
}

function itemsOf({ request, timeline, steps, signals, events }: History): TimelineItem[] {
  const [arrival, ...entries] = timeline.map(fromEntry);
  // The arrival and the outcome keep their places, even beside work of the same millisecond.
  const outcome = request.final ? entries.filter(({ kind }) => kind === request.status) : [];
  const middle = [
    // A signal goes first, since the wait that takes it may end within the same millisecond.
    ...signals.items.map(fromSignal),
    ...steps.map((step) => fromStep(step, request.activity === 'running')),
    ...events.map(fromEvent),
    ...entries.filter((entry) => !outcome.includes(entry)),
  ];
  const timeOf = (item: TimelineItem): number => Date.parse(item.at);
  const isAfterOutcome = (item: TimelineItem): boolean =>
    ['event_skipped', 'cancel_repeated', 'signal'].includes(item.kind) &&
    !!outcome[0] &&
    timeOf(item) > timeOf(outcome[0]);
  middle.sort((one, other) => timeOf(one) - timeOf(other));
  return [
    ...(arrival ? [arrival] : []),
    ...middle.filter((item) => !isAfterOutcome(item)),
    ...outcome,
    ...middle.filter(isAfterOutcome),
  ];
}

export function Timeline({ history }: { history: History }): VNode {
  const [whole, setWhole] = useState(false);
  const items = itemsOf(history);
  const { createdAt } = history.request;
  const olderSignals = history.signals.total - history.signals.items.length;
  const failures = items.filter(({ kind }) => kind === 'failed').slice(KEPT_FAILURES, -KEPT_FAILURES);
  const folded = whole || failures.length < 2 ? [] : failures;
  return (
    <ol class="timeline">
      {items.map((item, place) => {
        const { key, at, tone, title, body } = item;
        if (item === folded[0]) {
          return (
            <li key={key} class="bad">
              <button type="button" onClick={() => setWhole(true)}>
                Show {folded.length} more failed attempts
              </button>
            </li>
          );
        }
        return (
          !folded.includes(item) && (
            <li key={key} class={tone}>
              <div class="row">
                {title}
                {place === 0 ? (
                  <Time at={at} exact />
                ) : (
                  <time dateTime={at} title={at}>
                    {at < createdAt ? `${between(at, createdAt)} before` : `+${between(createdAt, at)}`}
                  </time>
                )}
              </div>
              {body}
            </li>
          )
        );
      })}
      {olderSignals > 0 && <li class="plain">Not shown: {counted(olderSignals, 'older signal')}.</li>}
    </ol>
  );
}
