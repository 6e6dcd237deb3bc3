import type { PgTable } from 'drizzle-orm/pg-core';
import type { Stored } from '../request/json.js';
import { type Command, type CommonOptions, commonParts, type Parsed, type Schema } from './definition.js';
import type { EntityId, Machine } from './machine.js';
import type { Emit } from './sinks.js';

export interface RowContext<Table extends PgTable, Input> {
  /** The row as the entity's earlier requests left it. */
  row: Table['$inferSelect'];
  input: Input;
  requestId: string;
  scope: string;
  /** The present, on the database's clock. */
  now: Date;
  /** The time of the tick, if a schedule made this request. */
  scheduledFor?: Date | undefined;
}

export interface DecisionContext<Table extends PgTable, Input> extends RowContext<Table, Input> {
  /** Sets columns of the row, to plain values. The machine sets the state and the version. */
  update(values: Partial<Table['$inferInsert']>): void;
  insert<Into extends PgTable>(table: Into, values: Into['$inferInsert'] | Into['$inferInsert'][]): void;
  emit: Emit;
}

type Synchronous<Result> = Result extends PromiseLike<unknown> ? never : Result;

export interface TransitionOptions<
  Name extends string,
  Input extends Schema,
  Table extends PgTable,
  Event extends string,
  Result,
  Already,
> extends CommonOptions<Name, Input> {
  machine: Machine<Table, Event>;
  event: NoInfer<Event>;
  id(input: Parsed<Input>): EntityId;
  expectedVersion?(input: Parsed<Input>): number | undefined;
  /**
   * Gives the result for a row that is in the event's `to` state already. Without this function, such a request is
   * rejected with `ILLEGAL_TRANSITION`.
   */
  already?(context: RowContext<Table, Parsed<Input>>): Synchronous<Already>;
  /**
   * Decides the writes and the result. It must be pure and synchronous: it may run more than once, and only the run
   * that commits counts.
   */
  decide(context: DecisionContext<Table, Parsed<Input>>): Synchronous<Result>;
}

export interface TransitionCommand<Name extends string = string, Input extends Schema = Schema, Result = unknown>
  extends Command<Name, Input, Result> {
  readonly kind: 'transition';
  readonly machine: Machine;
  readonly event: string;
  id(input: unknown): EntityId;
  expectedVersion?(input: unknown): number | undefined;
  already?(context: RowContext<PgTable, unknown>): unknown;
  decide(context: DecisionContext<PgTable, unknown>): unknown;
}

/** A command that is a pure decision on one row. Hundreds of its requests share one read, one write and one commit. */
export function defineTransition<
  const Name extends string,
  Input extends Schema,
  Table extends PgTable,
  Event extends string,
  Result,
  Already = never,
>(
  options: TransitionOptions<Name, Input, Table, Event, Result, Already>,
): TransitionCommand<Name, Input, Stored<Result | Already>> {
  const { machine, event, id, expectedVersion, already, decide } = options;
  machine.edge(event);
  const entity = (input: Parsed<Input>): string => machine.entity(id(input));
  return {
    ...commonParts({ ...options, entity }, 'skip'),
    kind: 'transition',
    entity,
    machine,
    event,
    id,
    expectedVersion,
    already,
    decide,
  };
}
