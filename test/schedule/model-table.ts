import type { Command } from '../../src/define/definition.js';
import { groupOf } from '../../src/schedule/lane.js';
import type { Portion } from '../../src/schedule/policy.js';

export const LEASE_MS = 30_000;

export interface Row {
  seq: number;
  line: string;
  command: Command;
  scope: string;
  /** Whether its line is an entity's, which other requests share. */
  shared: boolean;
  readyAt: number;
  dueAt: number;
  /** From when the worker can know of it: its delivery, or the first regular sweep after its lease. */
  knownAt: number;
  /** Its age counts from here: its arrival, the end of its lease if its message was lost, or its reaching the head. */
  waitsSince: number;
  running: boolean;
}

function listOf<Item>(lists: Map<string, Set<Item>>, key: string) {
  return lists.get(key) ?? (lists.set(key, new Set()).get(key) as Set<Item>);
}

/** The table `pending` in memory, with what `due_scopes`, `take_due` and `leave_heads` do to it. */
export class ModelTable {
  readonly byLine = new Map<string, Set<Row>>();
  readonly byGroup = new Map<string, Set<Row>>();
  private readonly scopes = new Set<string>();

  insert(row: Row) {
    listOf(this.byLine, row.line).add(row);
    listOf(this.byGroup, groupOf(row.command.name, row.scope)).add(row);
    this.scopes.add(row.scope);
  }

  /** A follower that the sweeper has put off comes due when it reaches the head. */
  remove(row: Row, now: number) {
    for (const [lists, key] of [
      [this.byLine, row.line],
      [this.byGroup, groupOf(row.command.name, row.scope)],
    ] as const) {
      lists.get(key)?.delete(row);
      if (lists.get(key)?.size === 0) lists.delete(key);
    }
    const head = this.head(row.line);
    if (head) head.waitsSince = Math.max(head.waitsSince, now);
    if (head?.dueAt === Number.POSITIVE_INFINITY) head.dueAt = now;
  }

  head(line: string): Row | undefined {
    return this.byLine.get(line)?.values().next().value;
  }

  leave(line: string) {
    const head = this.head(line);
    if (head) head.dueAt = head.readyAt;
  }

  dueScopes(command: string, room: number, after: string | undefined, now: number) {
    const due = [...this.scopes].flatMap((scope) => this.due(command, scope, now));
    if (due.length <= room) {
      const scopes = [...new Set(due.sort((a, b) => a.dueAt - b.dueAt).map(({ scope }) => scope))];
      return { scopes, after, cutShort: false };
    }
    const all = [...new Set(due.map(({ scope }) => scope))].sort();
    const passed = all.filter((scope) => after !== undefined && scope <= after);
    const scopes = [...all.slice(passed.length), ...passed].slice(0, room);
    return { scopes, after: scopes.at(-1), cutShort: scopes.length === room };
  }

  takeDue({ command, scope, lines }: Portion, extraRows: number, now: number) {
    const seen = this.due(command, scope, now)
      .sort((a, b) => a.dueAt - b.dueAt)
      .slice(0, lines + extraRows + 1);
    const followers = seen.filter((row) => this.head(row.line) !== row);
    const heads = seen.filter((row) => this.head(row.line) === row).slice(0, lines);
    for (const row of followers) row.dueAt = Number.POSITIVE_INFINITY;
    for (const row of heads) row.dueAt = now + LEASE_MS;
    return { heads, metFollowers: followers.length > 0, more: seen.length > lines };
  }

  private due(command: string, scope: string, now: number) {
    const due: Row[] = [];
    for (const row of this.byGroup.get(groupOf(command, scope)) ?? []) if (row.dueAt <= now) due.push(row);
    return due;
  }
}
