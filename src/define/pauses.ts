/** What to pause or resume: a command, a scope, or a command in one scope. The empty scope is a scope like any other. */
export interface PauseTarget {
  command?: string | undefined;
  scope?: string | undefined;
}

export interface Pause {
  /** Null if it covers every command. */
  command: string | null;
  /** Null if it covers every scope. */
  scope: string | null;
  at: Date;
  actor: string | null;
  note: string | null;
}

export interface PauseResult {
  outcome: 'paused' | 'already_paused';
  /** The pause that is in force. If it was there already, it has its first time, actor and note. */
  pause: Pause;
  /** The wider pauses that hold all of the same requests. */
  coveredBy: Pause[];
}

export interface ResumeResult {
  /** It is `not_paused` if there was no pause with exactly this command and scope. */
  outcome: 'resumed' | 'not_paused';
  /** The wider pauses that still hold all of these requests. */
  coveredBy: Pause[];
  /** Up to 100 other pauses that still hold some of them. */
  partlyCoveredBy: Pause[];
}

export interface PauseLogEntry extends Pause {
  event: 'paused' | 'resumed';
}
