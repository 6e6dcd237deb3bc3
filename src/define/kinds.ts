import type { Command } from './definition.js';
import type { TransitionCommand } from './transition.js';

/** What the stages need to know about a kind of command. They ask here, and never look at `kind` themselves. */
export type Traits =
  | {
      /** It runs inside the transaction that stores its outcome. */
      runs: 'in-transaction';
      executor: 'handler' | 'shared' | 'transition';
      /** Whether many requests share that transaction. */
      batched: boolean;
    }
  | {
      /** It runs under a committed claim, commits step by step, and holds no connection in between. */
      runs: 'in-steps';
      batched: false;
    };

const TRAITS: Record<Command['kind'], Traits> = {
  handler: { runs: 'in-transaction', executor: 'handler', batched: false },
  transition: { runs: 'in-transaction', executor: 'transition', batched: true },
  workflow: { runs: 'in-steps', batched: false },
};

const SHARED: Traits = { runs: 'in-transaction', executor: 'shared', batched: true };

/** `isSingle` says that just one request is to be run. */
export function traitsOf({ kind, shareTransaction }: Command, isSingle = false): Traits {
  return shareTransaction && !isSingle ? SHARED : TRAITS[kind];
}

/** False for a command that this process lacks. */
export function hasSteps(command: Command | undefined): boolean {
  return command !== undefined && traitsOf(command).runs === 'in-steps';
}

/** False for a command that this process lacks. */
export function isBatched(command: Command | undefined): boolean {
  return command !== undefined && traitsOf(command).batched;
}

export function isTransition(command: Command | undefined): command is TransitionCommand {
  return command?.kind === 'transition';
}

/** The name under which a command's transactions count when the pool is shared out. All transitions have one. */
export function connectionOwnerOf(command: Command): string {
  return isTransition(command) ? 'all transitions' : command.name;
}
