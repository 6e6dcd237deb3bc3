import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { call, Problem } from '../data/api.js';
import { callsIn, isGuard } from '../data/available-actions.js';
import { counted } from '../data/format.js';
import { type History, identityOf, type Step } from '../data/shapes.js';
import { Facts } from '../parts/layout.js';
import { Copyable, Json, Time } from '../parts/values.js';
import { ActionForm } from './dialog.js';
import { SampleValue } from './sample-value.js';
import { typedJson } from './typed-json.js';

type Finding = 'done' | 'absent' | 'hold';
type Choice = [finding: Finding, label: string, consequence: string];

const FOR_CALL: Choice[] = [
  ['done', 'It happened', 'Your value stands in for the answer, and the workflow goes on. Nothing is sent again.'],
  ['absent', 'It did not happen: send it again', 'If you are wrong, it may take effect twice.'],
  [
    'hold',
    'It did not happen: keep it parked',
    'Nothing is sent, and bulk actions leave it out. You can then abandon or redrive it.',
  ],
];
const FOR_GUARD: Choice[] = [
  ['done', 'It happened', 'The request succeeds, and every duplicate gets your value as its result.'],
  [
    'absent',
    'It did not happen: free the id',
    "The caller's next try runs the code. If you are wrong, it takes effect twice.",
  ],
];

export interface RequestFormProps {
  history: History;
  /** The revision that the form was opened on. */
  ifRevision: string;
  unavailableReason: string | undefined;
}

export function ResolveForm({ history, ifRevision, unavailableReason }: RequestFormProps): VNode {
  const { request, steps, input } = history;
  const [finding, setFinding] = useState<Finding>();
  const doubts = callsIn(steps, 'in_doubt');
  // The call is fixed when the form opens, because an answer typed for one call must never be applied to the next.
  const [name] = useState(doubts[0]?.name);
  const step = doubts.find((doubt) => doubt.name === name);
  const settled = name !== undefined && !step ? `The call “${name}” has been settled meanwhile.` : undefined;
  const choices = isGuard(request) ? FOR_GUARD : request.status === 'parked' ? FOR_CALL : FOR_CALL.slice(0, 1);

  const perform = async (note: string, fields: FormData): Promise<string> => {
    const outcome =
      finding === 'done'
        ? { kind: finding, value: typedJson('value', fields.get('value')) }
        : { kind: 'absent' as const };
    const { resolved } = await call('resolve', {
      ...identityOf(request),
      step: name,
      outcome,
      resume: finding !== 'hold',
      ifRevision,
      note,
    });
    if (!resolved)
      throw new Problem(
        'NOT_APPLICABLE',
        'It was settled meanwhile. The first answer stands, and yours was not recorded.',
      );
    if (finding === 'hold') return 'Recorded. The request stays parked.';
    return isGuard(request) && finding === 'absent' ? 'Resolved. The id is free for its caller.' : 'Resolved.';
  };

  return (
    <ActionForm verb="Resolve" unavailableReason={unavailableReason ?? settled} perform={perform}>
      {step ? (
        <>
          <p>
            Ask the provider what became of the call <b>{step.name}</b>, then record its answer here.
          </p>
          <CallFacts step={step} />
        </>
      ) : (
        <>
          <p>Find out whether the guarded code did its work, then record that here.</p>
          <Facts facts={{ Input: <Json value={input} /> }} />
        </>
      )}
      <fieldset>
        <legend>What did you find?</legend>
        {choices.map(([value, label, consequence]) => (
          <label key={value} class="choice">
            <input
              type="radio"
              name="finding"
              required
              checked={finding === value}
              onChange={() => setFinding(value)}
            />
            <span>
              <b>{label}</b>
              <span class="muted">{consequence}</span>
            </span>
          </label>
        ))}
      </fieldset>
      {/* It is only hidden, so that it keeps what was typed. */}
      <label hidden={finding !== 'done'}>
        Value that it would have returned, as JSON
        <textarea name="value" required={finding === 'done'} rows={3} spellcheck={false} />
      </label>
      {finding === 'done' && <SampleValue request={request} step={name} />}
    </ActionForm>
  );
}

export function CallFacts({ step }: { step: Step }): VNode {
  const { idempotencyKey, firstSentAt, sends } = step;
  return (
    <Facts
      facts={{
        'Idempotency key': idempotencyKey && <Copyable what="idempotency key" text={idempotencyKey} />,
        Sent: firstSentAt && (
          <>
            {counted(sends, 'time')}, first on <Time at={firstSentAt} exact />
          </>
        ),
        'Frozen request': <Json value={step.request} />,
      }}
    />
  );
}
