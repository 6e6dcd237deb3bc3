import { isUtf8 } from 'node:buffer';
import type { QuarantineEntry } from '../../define/admin.js';
import type { App, Limits, Retention } from '../../define/app.js';
import type { Command } from '../../define/definition.js';
import { isTransition } from '../../define/kinds.js';
import type { Edge } from '../../define/machine.js';
import { rowsOf } from '../../define/transition.js';
import { HIDDEN, hideFields } from '../../request/hide.js';

const MAX_SHOWN_CHARACTERS = 16_384;

export interface AppView {
  name: string;
  /** The name under which the caller's actions are recorded. */
  actor: string;
  retention: Retention;
  limits: Limits;
  commands: { name: string; kind: Command['kind']; description: string | null; machine?: string; event?: string }[];
  machines: { name: string; transitions: Record<string, Edge> }[];
}

export interface QuarantineView extends Omit<QuarantineEntry, 'body'> {
  /** The body as text for display. Bytes that are not UTF-8 appear as U+FFFD. */
  body: string;
  isText: boolean;
}

export function viewApp(app: App, actor: string): AppView {
  const commands = [...app.commands.values()];
  const rows = commands.filter(isTransition).flatMap(rowsOf);
  const machines = new Set([...rows.map(([, { machine }]) => machine), ...app.machines]);
  return {
    name: app.name,
    actor,
    retention: app.retention,
    limits: app.limits,
    commands: commands.map((command) => ({
      name: command.name,
      kind: command.kind,
      description: command.description ?? null,
      ...(isTransition(command) && { machine: command.machine.name, event: command.event }),
    })),
    machines: [...machines].map(({ name, transitions }) => ({ name, transitions })),
  };
}

/** A refused message may name the wrong command or none, so what any command hides is hidden. */
export function hiddenFields(app: App): string[] {
  return [...new Set([...app.commands.values()].flatMap(({ hide }) => hide))];
}

export function viewQuarantined(entry: QuarantineEntry, hidden: readonly string[]): QuarantineView {
  const text = mask(new TextDecoder().decode(entry.body), hidden);
  return {
    ...entry,
    body: text.slice(0, MAX_SHOWN_CHARACTERS).toWellFormed(),
    isText: isUtf8(entry.body) && !entry.body.includes(0),
    truncated: entry.truncated || text.length > MAX_SHOWN_CHARACTERS,
  };
}

function mask(text: string, hidden: readonly string[]): string {
  const mentions = (part: string): boolean => hidden.some((name) => part.includes(name));
  try {
    const value: unknown = JSON.parse(text);
    // A sender that encodes twice leaves its fields inside a string.
    const shown = JSON.stringify(hideFields(value, hidden), (_name, member: unknown) =>
      typeof member === 'string' && /[:=]/.test(member) && mentions(member) ? HIDDEN : member,
    );
    // The original text is shown if it has nothing to hide, because serialising it again may round a number, which may
    // be the very fault. The text is searched too, since parsing drops a field that is given twice.
    return shown === JSON.stringify(value) && !mentions(text) ? text : shown;
  } catch {
    // In text that is not JSON, or is cut short, nothing says where a hidden value ends. So everything after the first
    // hidden name is cut off.
    const ends = hidden.filter((name) => text.includes(name)).map((name) => text.indexOf(name) + name.length);
    if (ends.length === 0) return text;
    const end = Math.min(...ends);
    return `${text.slice(0, end + Number(text[end] === '"'))} ${HIDDEN}`;
  }
}
