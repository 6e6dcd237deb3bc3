import type { EventEmitter } from 'node:events';
import type { LineName, ReadyLine } from '../schedule/ready-line.js';

/** The wake-ups that go against the order of the stages. Each only saves a wait for a poll, and may have no listener. */
export type Wakeups = EventEmitter<{
  /** A request is ready for the worker of this process. */
  lineReady: [line: LineName, hints: Partial<ReadyLine>];
  /** Lines were left in Postgres for want of room. */
  backlogGrew: [];
  /** A request may run again after this long. */
  requestDue: [inMs: number];
  eventsStored: [];
  /** A request has been superseded, and can be cancelled now. */
  superseded: [];
}>;
