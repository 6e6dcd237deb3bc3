import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { HIDDEN } from '../../request/hide.js';
import { dateAndTime, relative } from '../data/format.js';
import type { Request } from '../data/shapes.js';
import { Icon, type Tone } from './icon.js';

const TONES: Record<Request['status'] | 'expired', Tone> = {
  queued: 'busy',
  running: 'busy',
  parked: 'warn',
  succeeded: 'good',
  rejected: 'bad',
  cancelled: 'plain',
  expired: 'plain',
};
const WAITS_FOR = { time: 'sleeping', signal: 'awaits a signal', children: 'awaits children' };
const JSON_STRING = /("(?:[^"\\]|\\.)*":?)/;
const MAX_COLOURED = 50_000;

export function Badge({ tone, children }: { tone: Tone; children: string }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Status({
  status,
  reason,
  kept,
  suspended,
  activity,
}: {
  status: keyof typeof TONES;
  suspended?: Request['suspended'];
  reason?: Request['reason'];
  kept?: Request['kept'];
  activity?: Request['activity'];
}): VNode {
  if (activity === 'lost') return <Badge tone="warn">worker lost</Badge>;
  if (activity === 'running') return <Badge tone="busy">running</Badge>;
  const why = kept ? 'kept' : suspended ? WAITS_FOR[suspended.for] : reason?.replace('_', ' ');
  return <Badge tone={TONES[status]}>{why ? `${status}: ${why}` : status}</Badge>;
}

export function Time({ at, exact }: { at: string; exact?: boolean }): VNode {
  return (
    <time dateTime={at} title={at}>
      {exact ? dateAndTime(at) : relative(at)}
    </time>
  );
}

export function Scope({ scope }: { scope: string }): VNode {
  return scope ? <bdi>{scope}</bdi> : <span class="muted">none</span>;
}

export function Json({ value }: { value: unknown }): VNode {
  const text = JSON.stringify(value, null, 2);
  if (text.length > MAX_COLOURED) return <pre>{text}</pre>;
  const kindOf = (token: string): string =>
    token.endsWith(':') ? 'name' : token === `"${HIDDEN}"` ? 'hidden' : 'text';
  return (
    <pre>
      {text.split(JSON_STRING).map((token, place) =>
        place % 2 ? (
          <span key={place} class={`json-${kindOf(token)}`}>
            {token}
          </span>
        ) : (
          token
        ),
      )}
    </pre>
  );
}

/** A copy button. It is left out where there is no clipboard, which browsers offer only on HTTPS and on loopback. */
function Copy({ what, text }: { what: string; text: string }): VNode | null {
  const [copied, setCopied] = useState(false);
  if (!navigator.clipboard) return null;
  const copy = (): Promise<void> =>
    navigator.clipboard.writeText(text).then(
      () => setCopied(true),
      () => setCopied(false),
    );
  return (
    <button
      type="button"
      class="quiet"
      aria-label={`Copy ${what}`}
      title={`Copy ${what}`}
      onClick={copy}
      onBlur={() => setCopied(false)}
    >
      <Icon name={copied ? 'check' : 'copy'} />
    </button>
  );
}

export function Copyable({ what, text }: { what: string; text: string }): VNode {
  return (
    <span class="copyable">
      <code>{text}</code>
      <Copy what={what} text={text} />
    </span>
  );
}
