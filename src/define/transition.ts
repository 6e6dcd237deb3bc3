import type { PgTable } from 'drizzle-orm/pg-core';
import { SetupError } from '../request/errors.js';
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

/** One of the rows on which a transition decides. */
export interface RowOptions<Input, Table extends PgTable = PgTable, Event extends string = string> {
  machine: Machine<Table, Event>;
  event: NoInfer<Event>;
  id(input: Input): EntityId;
  expectedVersion?(input: Input): number | undefined;
}

type Machines = Record<string, Pick<Machine, 'table' | 'transitions'>>;

export interface RowsContext<Of extends Machines, Input>
  extends Omit<DecisionContext<PgTable, Input>, 'row' | 'update'> {
  /** Each row as earlier requests left it. */
  rows: { [Key in keyof Of]: Of[Key]['table']['$inferSelect'] };
  /** Sets columns of the named row, to plain values. Its machine sets the state and the version. */
  update<Key extends keyof Of>(name: Key, values: Partial<Of[Key]['table']['$inferInsert']>): void;
}

export interface RowsTransitionOptions<Name extends string, Input extends Schema, Of extends Machines, Result>
  extends CommonOptions<Name, Input> {
  /** The rows, by names of your choice. The first is the request's entity. */
  rows: {
    [Key in keyof Of]: Omit<RowOptions<Parsed<Input>>, 'machine' | 'event'> & {
      machine: Of[Key];
      event: NoInfer<keyof Of[Key]['transitions']>;
    };
  };
  /** As for one row, it must be pure and synchronous. */
  decide(context: RowsContext<NoInfer<Of>, Parsed<Input>>): Synchronous<Result>;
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
  /** Set for a transition on several rows. `machine`, `event` and `id` are then those of the first. */
  readonly rows?: Readonly<Record<string, RowOptions<unknown>>>;
}

const MOST_ROWS = 16;

/** A command that is a pure decision on several rows, which all move or none does. */
export function defineTransition<const Name extends string, Input extends Schema, Of extends Machines, Result>(
  options: RowsTransitionOptions<Name, Input, Of, Result>,
): TransitionCommand<Name, Input, Stored<Result>>;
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
): TransitionCommand<Name, Input, Stored<Result | Already>>;
export function defineTransition(given: CommonOptions<string, Schema>): TransitionCommand {
  const options = given as CommonOptions<string, Schema> & Omit<TransitionCommand, keyof Command>;
  const { name, rows, already, decide } = options;
  if (rows && (options.machine || already))
    throw new SetupError(`${name} has rows, so it takes no machine and no already.`);
  const all = rowsOf(options);
  if (all.length === 0 || all.length > MOST_ROWS)
    throw new SetupError(`${name} must have from 1 to ${MOST_ROWS} rows.`);
  for (const [key, row] of all) {
    if (typeof row?.machine?.edge !== 'function' || typeof row.id !== 'function')
      throw new SetupError(
        `${rows ? `The row ${key} of ${name}` : name} needs a machine, an event and an id function.`,
      );
    row.machine.edge(row.event);
    // JavaScript puts such keys first, whatever their order in the source, and that would change the entity.
    if (/^\d+$/.test(key)) throw new SetupError(`A row of ${name} is named ${key}. Give it a name that is no number.`);
  }
  const [[, { machine, event, id, expectedVersion }]] = all as [NamedRow];
  const entity = (input: unknown): string => machine.entity(id(input));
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
    ...(rows && { rows }),
  };
}

export type NamedRow = [name: string, row: RowOptions<unknown>];

/** The rows of either form of transition. The one row of the plain form has an empty name. */
export function rowsOf(command: Omit<TransitionCommand, keyof Command>): NamedRow[] {
  return command.rows ? Object.entries(command.rows) : [['', command]];
}
