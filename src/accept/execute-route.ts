import type { Postgres } from '../adapters/postgres/postgres.js';
import { currentFrame, openFrames } from '../flow/frames.js';
import { OncewardError } from '../request/errors.js';
import type { Line } from '../request/identity.js';
import type { KnownRequest, NewRequest, RequestState } from '../request/stored.js';
import { readSuspension } from '../results/suspension-sql.js';
import { rejoin } from '../schedule/due-sql.js';
import type { NestedCaller } from '../schedule/policy.js';
import type { LineName } from '../schedule/ready-line.js';
import type { Scheduler } from '../schedule/scheduler.js';
import type { Recorder } from './recorder.js';
import type { Route } from './route.js';

export const EXECUTE_WAIT_MS = 30_000;

/** The route of one `execute`: it joins the request's line, and has that line run in this process while the caller waits. */
export class ExecuteRoute implements Route {
  readonly dueInMs: number;
  readonly recorder: Recorder | undefined;
  private readonly releases = new Map<Line, () => void>();
  private readonly caller: NestedCaller | undefined;

  constructor(
    private readonly scheduler: Scheduler,
    private readonly postgres: Postgres,
    /** For a caller who will wait to the end of a run, and so need not be told earlier that its request is recorded. */
    oneCommit: Recorder | undefined,
  ) {
    this.dueInMs = postgres.leaseMs;
    const frame = currentFrame();
    this.recorder = frame ? undefined : oneCommit;
    this.caller = frame && { frame, runs: openFrames(frame).filter(({ request }) => request) };
  }

  publish(request: NewRequest): void {
    this.runHere(request, false);
  }

  async nextRead(state: RequestState | KnownRequest, leftMs: number): Promise<number | undefined> {
    const { line, command, scope, status, readyInMs } = state;
    this.throwRefusal();
    if (this.isBehindCaller(line)) return undefined;
    if (!('seq' in state) || line === null || readyInMs === null) return leftMs;
    // A signal or a child may end a wait at any time.
    const waitsForTime = status === 'queued' && (!state.suspended || readSuspension(state.suspended).for === 'time');
    if (readyInMs > 0) return waitsForTime && readyInMs > leftMs ? undefined : Math.min(readyInMs + 1, leftMs);
    // A worker hands out a throttle's turns in order. With none in this process, the caller asks again itself.
    await rejoin(this.postgres, state.seq, !this.scheduler.working).catch(() => undefined);
    // It is being retried, or was sent before, so an earlier run may have died.
    this.runHere({ line, command, scope }, true);
    return leftMs;
  }

  end(): void {
    for (const release of this.releases.values()) release();
  }

  private runHere(name: LineName, claimFirst: boolean): void {
    const { line } = name;
    if (!this.releases.has(line)) this.releases.set(line, this.scheduler.awaitLine(line, this.caller));
    this.scheduler.offer(name, { claimFirst });
  }

  /** A request in the line of the handler that waits for it cannot run before that handler has ended. */
  private isBehindCaller(line: Line | null): boolean {
    const isOurs = (own: Line): boolean => own === line || this.releases.has(own);
    return this.caller?.runs.some(({ request }) => request && isOurs(request.line)) ?? false;
  }

  private throwRefusal(): void {
    const frame = this.caller?.frame;
    if (!frame?.refusal) return;
    const { message } = frame.refusal;
    delete frame.refusal;
    throw new OncewardError('UNAVAILABLE', message);
  }
}
