import type { App, Limits, Retention } from '../../define/app.js';
import type { Command } from '../../define/definition.js';
import { isTransition } from '../../define/kinds.js';
import type { Edge } from '../../define/machine.js';
import { rowsOf } from '../../define/transition.js';

export interface AppView {
  name: string;
  /** The name under which the caller's actions are recorded. */
  actor: string;
  retention: Retention;
  limits: Limits;
  commands: { name: string; kind: Command['kind']; description: string | null; machine?: string; event?: string }[];
  machines: { name: string; transitions: Record<string, Edge> }[];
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
