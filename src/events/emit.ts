import { randomUUID } from 'node:crypto';
import type { App } from '../define/app.js';
import { type Emit, REQUEST_FINISHED } from '../define/sinks.js';
import { isName, NAME_RULE } from '../request/identity.js';
import { storedText } from '../request/json.js';
import type { Ending, PendingRequest } from '../request/stored.js';
import type { NewEvent } from './events-sql.js';

const MAX_EVENTS = 1000;

/** Collects the events of one handler, decision or step. They are stored only if its transaction commits. */
export class Emitter {
  private readonly events: NewEvent[] = [];
  private closed = false;

  constructor(
    private readonly app: App,
    private readonly request: PendingRequest,
  ) {}

  readonly emit: Emit = (type, data) => {
    const { app, events } = this;
    if (this.closed) throw new Error('This transaction has ended, and takes no more events.');
    if (!isName(type) || type === REQUEST_FINISHED) {
      throw new TypeError(`An event's type must be ${NAME_RULE}, and not ${REQUEST_FINISHED}.`);
    }
    if (events.length >= MAX_EVENTS) throw new RangeError(`One transaction can emit ${MAX_EVENTS} events at most.`);
    events.push(newEvent(app, this.request, type, storedText('event', data, app.limits.inputBytes)));
  };

  get count(): number {
    return this.events.length;
  }

  /** Drops the events that were emitted after the first `count`. */
  truncate(count: number): void {
    this.events.length = Math.min(count, this.events.length);
  }

  /** Gives a function that puts the latest event back if `truncate` has dropped it, and says whether it had. */
  keepLatest(): () => boolean {
    const event = this.events.at(-1) as NewEvent;
    return () => {
      const dropped = !this.events.includes(event);
      if (dropped) this.events.push(event);
      return dropped;
    };
  }

  /** Gives what was emitted, and refuses any further event. */
  close(): NewEvent[] {
    this.closed = true;
    return this.events;
  }
}

function newEvent(
  app: App,
  { seq, line, scope, requestId, entity }: PendingRequest,
  type: string,
  data: string,
): NewEvent {
  const sinks = app.sinks.filter((sink) => sink.takes(type)).map(({ name }) => name);
  return { id: randomUUID(), seq, line, scope, requestId, entity, type, data, sinks };
}

/** Whether any sink asks for `request.finished`. */
export function wantsFinishedEvents(app: App): boolean {
  return app.sinks.some((sink) => sink.takes(REQUEST_FINISHED));
}

export function finishedEvent(app: App, request: PendingRequest, { status, outcome, attempts }: Ending): NewEvent {
  // A result may be larger than a broker takes, and would then block its entity's events for good.
  const truncated = Buffer.byteLength(outcome) > app.limits.inputBytes;
  const value = truncated ? null : JSON.parse(outcome);
  const [result, error] = status === 'rejected' ? [null, value] : [value, null];
  const data = { command: request.command, status, result, error, attempts, ...(truncated && { truncated }) };
  return newEvent(app, request, REQUEST_FINISHED, JSON.stringify(data));
}
