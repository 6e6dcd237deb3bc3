import type { App } from '../define/app.js';
import type { Command } from '../define/definition.js';
import type { Line } from '../request/identity.js';
import type { PendingRequest } from '../request/stored.js';
import { isSuspect } from '../settle/rules.js';

/** A hint that a line has work. It may be wrong, repeated or lost, since Postgres says what is at the line's head. */
export interface ReadyLine {
  readonly line: Line;
  /** The command that is thought to be at the head. It picks the lane. */
  readonly command: Command;
  readonly scope: string;
  /** How many requests are thought to be waiting. */
  depth: number;
  /** An earlier run may have died, so this one commits a claim first, which lets a further death be counted. */
  claimFirst: boolean;
  /** Its head may have killed workers, so it runs alone. */
  readonly suspect?: boolean;
  /** Its head could share a transaction, but is to have one of its own. */
  readonly alone?: boolean;
  /** It has waited out a Redis lock once, and now leaves the decision to Postgres. */
  readonly ignoreLock?: boolean;
  /** Its request has only just come, so it must not pass older ones of its scope that wait in Postgres. */
  readonly arrived?: boolean;
  /** The number of that request. Messages are admitted side by side, so it may come after newer ones. */
  readonly seq?: number | undefined;
  /** The sweeper has brought it, as the oldest of its scope that waited in Postgres. */
  readonly swept?: boolean;
  /** When it was taken over from a dead worker, where it had its turn already. */
  takenOverAt?: number | undefined;
  /** A throttle has given its head a turn, which is lost unless it runs soon. */
  hasTurn?: boolean;
}

/** What is known of the first request of a line. */
export type LineHead = Pick<PendingRequest, 'line' | 'command' | 'scope' | 'status' | 'crashes' | 'paused'> &
  Partial<Pick<PendingRequest, 'interruptions'>>;

/** Names a line, with the scope and the command whose turn it takes. */
export type LineName = Pick<PendingRequest, 'line' | 'command' | 'scope'> & { seq?: string | undefined };

/** A line that is to be run now, for at most `limit` of its requests. */
export interface Run {
  readonly ready: ReadyLine;
  readonly limit: number;
  /** The first requests of the line as they were a moment ago. */
  readAhead?: PendingRequest[] | undefined;
}

/** Gives `undefined` if the app lacks the head's command. */
export function readyLineOf(app: App, head: LineHead, depth = 1): ReadyLine | undefined {
  const command = app.commands.get(head.command);
  const alone = runsAlone(head, command);
  const claimFirst = head.status === 'running' || head.crashes > 0 || alone;
  const suspect = head.status === 'queued' && isSuspect(head, command);
  return command && { line: head.line, command, scope: head.scope, depth, claimFirst, suspect, alone };
}

/** A shared handler that was slow, or in another's way, has been interrupted. Its next run shares with nobody. */
export function runsAlone({ interruptions = 0 }: LineHead, command: Command | undefined): boolean {
  return interruptions > 0 && command?.shareTransaction === true;
}

/** Adds to `target` what another hint for the same line knows. */
export function mergeInto(target: ReadyLine, other: ReadyLine | undefined): void {
  if (!other) return;
  target.depth += other.depth;
  target.claimFirst ||= other.claimFirst;
  if (other.hasTurn) target.hasTurn = true;
}
