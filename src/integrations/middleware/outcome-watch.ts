import { AsyncLocalStorage } from 'node:async_hooks';
import { isInDoubt, isRejection } from '../../define/outcomes.js';
import { currentFrame } from '../../flow/frames.js';
import { OUTCOME_LISTENERS, type OutcomeListener } from '../../flow/outcome-notes.js';

const MOST_KEPT = 16;

if (!(OUTCOME_LISTENERS in globalThis))
  Object.defineProperty(globalThis, OUTCOME_LISTENERS, { value: new AsyncLocalStorage() });
const listeners: AsyncLocalStorage<OutcomeListener> = Reflect.get(globalThis, OUTCOME_LISTENERS);

/** Whether a route's error decides what becomes of the key, whatever status the app would give it. */
export function decidesOutcome(thrown: unknown): boolean {
  return isInDoubt(thrown) || isRejection(thrown);
}

/**
 * Learns of a route's `reject` and `inDoubt` as they are called. A framework may catch the error before any middleware
 * can see it, as NestJS does.
 */
export class OutcomeWatch implements OutcomeListener {
  /** Doubts come first, and then rejections from the latest back. */
  private made: Error[] = [];
  /** A route that runs in a transaction is in a frame from the start. */
  private readonly routesFrame = currentFrame();

  /** Whether the caller is inside `run`. */
  get isCurrent(): boolean {
    return listeners.getStore() === this;
  }

  /** The outcome that counts if the route has failed. */
  get outcome(): Error | undefined {
    return this.made[0];
  }

  run<Value>(route: () => Value): Value {
    return listeners.run(this, route);
  }

  note(outcome: Error): void {
    // The outcome of a command that the route executes belongs to that command's request.
    const frame = currentFrame();
    if (frame && frame !== this.routesFrame) return;
    const all = [outcome, ...this.made];
    this.made = [...all.filter(isInDoubt), ...all.filter((made) => !isInDoubt(made))].slice(0, MOST_KEPT);
  }

  /**
   * The route has been seen to throw an ordinary error, so it did not throw a rejection that it had made, unless as
   * that error's cause. Doubt is kept, since running again is the greater risk.
   */
  sawOtherError(thrown: unknown): void {
    this.made = this.made.filter((made) => isInDoubt(made) || made === Object(thrown).cause);
  }

  forget(outcome: unknown): void {
    this.made = this.made.filter((made) => made !== outcome);
  }
}
