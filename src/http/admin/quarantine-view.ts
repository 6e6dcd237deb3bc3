import { isUtf8 } from 'node:buffer';
import type { QuarantineEntry } from '../../define/admin.js';
import type { App } from '../../define/app.js';
import { HIDDEN, Mask } from '../../request/hide.js';
import { isObject } from './fields.js';

const MAX_SHOWN_CHARACTERS = 16_384;
const ENVELOPE_FIELDS = ['request_id', 'command', 'scope', 'run_at', 'traceparent', 'v', 'recorded', 'seq'];

export interface QuarantineView extends Omit<QuarantineEntry, 'body'> {
  /** The body as text for display. Bytes that are not UTF-8 appear as U+FFFD. */
  body: string;
  isText: boolean;
  /** Whether only the start of what is stored is shown. */
  clipped: boolean;
}

export function viewQuarantined(app: App, entry: QuarantineEntry, hidden: readonly string[]): QuarantineView {
  const { source } = entry;
  const mask = new Mask(hidden).learn(source?.labels?.headers);
  const text = maskedBody(app, new TextDecoder().decode(entry.body), mask, source === null);
  const labels = source?.labels && {
    ...source.labels,
    key: source.labels.key && mask.text(source.labels.key),
    headers: mask.value(source.labels.headers) as Record<string, string>,
  };
  return {
    ...entry,
    reason: mask.text(entry.reason),
    source: source && { ...source, ...(labels && { labels }) },
    body: text.slice(0, MAX_SHOWN_CHARACTERS).toWellFormed(),
    isText: isUtf8(entry.body) && !entry.body.includes(0),
    clipped: text.length > MAX_SHOWN_CHARACTERS,
  };
}

function maskedBody(app: App, text: string, mask: Mask, holdsEnvelopes: boolean): string {
  const mentions = (part: string): boolean => mask.names.some((name) => part.includes(name));
  const hide = (value: unknown): unknown =>
    holdsEnvelopes ? maskedEnvelope(app, value, mask) : mask.learn(value).value(value);
  try {
    const value: unknown = JSON.parse(text);
    // A sender that encodes twice leaves its fields inside a string.
    const shown = JSON.stringify(Array.isArray(value) ? value.map(hide) : hide(value), (_name, member: unknown) =>
      typeof member === 'string' && /[:=]/.test(member) && mentions(member) ? HIDDEN : member,
    );
    // The original text is shown if it has nothing to hide, because serialising it again may round a number, which may
    // be the very fault. The text is searched too, since parsing drops a field that is given twice.
    return shown === JSON.stringify(value) && !mentions(text) ? text : shown;
  } catch {
    // In text that is not JSON, or is cut short, nothing says where a hidden value ends. So everything after the first
    // hidden name is cut off.
    const ends = mask.names.filter((name) => text.includes(name)).map((name) => text.indexOf(name) + name.length);
    if (ends.length === 0) return text;
    const end = Math.min(...ends);
    return `${text.slice(0, end + Number(text[end] === '"'))} ${HIDDEN}`;
  }
}

/** The envelope's own fields are never masked. Nothing says what an unknown command hides, so all its input is. */
function maskedEnvelope(app: App, envelope: unknown, mask: Mask): unknown {
  if (!isObject(envelope)) return mask.learn(envelope).value(envelope);
  const isOwn = ([key, value]: [string, unknown]): boolean =>
    ENVELOPE_FIELDS.includes(key) && typeof value !== 'object';
  const isUnknown = typeof envelope.command === 'string' && !app.commands.has(envelope.command);
  const { input, ...others } = Object.fromEntries(Object.entries(envelope).filter((field) => !isOwn(field)));
  mask.learn(input, isUnknown).learn(others);
  const shown = mask.value(others) as Record<string, unknown>;
  return Object.fromEntries(
    Object.entries(envelope).map((field) => {
      const [key] = field;
      if (key === 'input') return [key, isUnknown ? HIDDEN : mask.value(input)];
      return isOwn(field) ? field : [mask.text(key), shown[mask.text(key)]];
    }),
  );
}
