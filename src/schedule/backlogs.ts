import type { Group } from './lane.js';
import { groupOf } from './lane.js';

/**
 * What this process believes to be due in Postgres and not yet taken. It only orders work and paces the sweeper, so a
 * wrong belief costs one sweep's delay at most.
 */
export class Backlogs {
  private readonly commands = new Set<string>();
  private recent = new Map<Group, string>();
  private older = new Map<Group, string>();

  hasGroup(group: Group): boolean {
    return this.recent.has(group) || this.older.has(group);
  }

  hasCommand(command: string): boolean {
    return this.commands.has(command);
  }

  get any(): boolean {
    return this.commands.size > 0;
  }

  noteGroup(command: string, scope: string, waits: boolean): void {
    const group = groupOf(command, scope);
    this.older.delete(group);
    if (waits) this.recent.set(group, command);
    else this.recent.delete(group);
  }

  noteCommand(command: string, waits: boolean): void {
    if (waits) this.commands.add(command);
    else this.commands.delete(command);
  }

  /** Forgets the groups of which nothing was heard since the call before, since other workers may have taken them. */
  age(keeps: (group: Group, command: string) => boolean): void {
    const kept = [...this.older].filter(([group, command]) => keeps(group, command));
    this.older = new Map([...kept, ...this.recent]);
    this.recent = new Map();
  }
}
