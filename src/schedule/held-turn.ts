import type { Turn } from '../execute/turn.js';
import type { Grant, TurnReport } from './turns-sql.js';

/** When the statement that gave a turn was sent and answered, on this process's clock. The grant lies between the two. */
export interface RoundTimes {
  sentAt: number;
  answeredAt: number;
}

/** A turn that this process has been given, from its grant until Postgres has heard of its end. */
export class HeldTurn implements Turn {
  readonly part: string;
  /** The earliest moment at which it may start. */
  readonly opensAt: number;
  /** The command of the request that was woken with it, if any was. */
  readonly command: string | undefined;
  private readonly id: string;
  private staleAt: number;
  private state: 'unused' | 'starting' | 'started' = 'unused';
  private startedAt: number | undefined;
  private pauseMs: number | undefined;
  private hasEnded = false;

  constructor(
    { id, part, inMs, command }: Grant & { command?: string },
    { sentAt, answeredAt }: RoundTimes,
    staleMs: number,
    /** Is called when there is something to report. */
    private readonly onChange: (turn: HeldTurn) => void,
  ) {
    this.id = id;
    this.part = part;
    this.command = command;
    this.opensAt = answeredAt + inMs;
    this.staleAt = sentAt + inMs + staleMs;
  }

  get isUsable(): boolean {
    return this.state === 'unused' && !this.hasEnded && performance.now() < this.staleAt;
  }

  get ended(): boolean {
    return this.hasEnded;
  }

  get asksForPause(): boolean {
    return this.pauseMs !== undefined;
  }

  start(): boolean {
    if (!this.isUsable) return false;
    this.state = 'starting';
    // The time is read once the work has begun, so that it is never earlier than the real start.
    queueMicrotask(() => {
      this.state = 'started';
      this.startedAt = performance.now();
      this.onChange(this);
    });
    return true;
  }

  end(pauseMs?: number): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.pauseMs = pauseMs;
    this.onChange(this);
  }

  /** Keeps it from starting, if it has not. */
  revoke(): void {
    this.staleAt = 0;
  }

  report(): TurnReport {
    const { id, part, hasEnded: ended, pauseMs } = this;
    const now = performance.now();
    const startedAgoMs = this.state === 'unused' ? undefined : now - (this.startedAt ?? now);
    return { id, part, startedAgoMs, ended, pauseMs };
  }
}
