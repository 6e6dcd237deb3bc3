import type { Group } from './lane.js';
import { groupOf } from './lane.js';

// Beyond this, a group's new requests may pass its older ones.
const MOST_GROUPS = 50_000;

/** When a group was last known to have a backlog. */
interface Heard {
  command: string;
  /** How many times `age` had been called. */
  age: number;
  /** How many rounds the sweeper had made through the scopes of the command. */
  round: number;
}

/**
 * What this process believes to be due in Postgres and not yet taken. It only orders work and paces the sweeper, so a
 * wrong belief costs a wait for the group's turn at most.
 */
export class Backlogs {
  private readonly commands = new Set<string>();
  private readonly groups = new Map<Group, Heard>();
  private readonly searches = new Map<string, { round: number; lastScope: string | undefined }>();
  /** How many lines of each group are on their way to Postgres, where a sweep cannot see them yet. */
  private readonly leaving = new Map<Group, number>();
  private ages = 0;

  hasGroup(group: Group): boolean {
    return this.groups.has(group) || this.leaving.has(group);
  }

  hasCommand(command: string): boolean {
    return this.commands.has(command);
  }

  get any(): boolean {
    return this.commands.size > 0;
  }

  noteGroup(command: string, scope: string, waits: boolean): void {
    const group = groupOf(command, scope);
    if (!waits) this.groups.delete(group);
    else if (this.groups.size < MOST_GROUPS || this.groups.has(group))
      this.groups.set(group, { command, age: this.ages, round: this.roundOf(command) });
  }

  countLeaving(group: Group, change: 1 | -1): void {
    const count = (this.leaving.get(group) ?? 0) + change;
    if (count > 0) this.leaving.set(group, count);
    else this.leaving.delete(group);
  }

  noteCommand(command: string, waits: boolean): void {
    if (waits) this.commands.add(command);
    else this.commands.delete(command);
  }

  /** Counts the sweeper's rounds, from the scopes that each search finds. Unless it finds all, it goes by name. */
  noteSearch(command: string, scopes: readonly string[], foundAll: boolean): void {
    const [previous, lastScope] = [this.searches.get(command)?.lastScope, scopes.at(-1)];
    const wrapped = previous !== undefined && scopes.some((scope) => scope <= previous);
    this.searches.set(command, { round: this.roundOf(command) + (foundAll || wrapped ? 1 : 0), lastScope });
  }

  /**
   * Forgets the groups that other workers may have taken: those of which nothing was heard since the call before, nor
   * in a whole round of the sweeper. Among many scopes, such a round can take minutes.
   */
  age(keeps: (group: Group, command: string) => boolean): void {
    for (const [group, { command, age, round }] of this.groups) {
      if (age < this.ages && round + 2 <= this.roundOf(command) && !keeps(group, command)) this.groups.delete(group);
    }
    this.ages++;
  }

  private roundOf(command: string): number {
    return this.searches.get(command)?.round ?? 0;
  }
}
