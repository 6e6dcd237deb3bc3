import type { LineName } from './ready-line.js';

/** The worker of this process, to which a line can be handed without a queue. */
export interface LocalWorker {
  isWorking(): boolean;
  /** Whether a new request would gain nothing by a trip through the queue. */
  takesOver(line: LineName): boolean;
  /** `arrived` says that the request is new, and not one that has been woken. */
  offer(line: LineName, arrived: boolean): void;
}
