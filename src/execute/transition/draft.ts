import { isPromise } from 'node:util/types';
import type { PgTable } from 'drizzle-orm/pg-core';
import { isSql } from '../../adapters/drizzle/stored-table.js';
import type { App } from '../../define/app.js';
import type { EntityId, Machine, Row } from '../../define/machine.js';
import type { Rejection } from '../../define/outcomes.js';
import { reject } from '../../define/outcomes.js';
import type { DecisionContext, RowOptions, TransitionCommand } from '../../define/transition.js';
import { Emitter } from '../../events/emit.js';
import { groupBy } from '../../flow/lists.js';
import { isThenable } from '../../request/opaque.js';
import { tickContext } from '../../request/tick-id.js';
import type { Contribution } from '../../settle/change.js';
import { bytesOf, contributionOf } from '../../settle/change.js';
import { afterThrow, succeed } from '../../settle/rules.js';
import { traced } from '../../telemetry/tracing.js';
import type { Task } from '../executor.js';
import type { FoundRow, MachineRows, RowUpdate, StoredRow } from './machine-rows.js';
import { copyOf, sizeOf } from './values.js';

/** A row that one request needs. */
export interface Wanted {
  readonly name: string;
  readonly options: RowOptions<unknown>;
  readonly id: EntityId;
  readonly scope: string;
  /** The row as it was read, once it has been locked. */
  found: FoundRow;
}

/** A transition whose input is valid. */
export interface Decision extends Task<TransitionCommand> {
  readonly input: unknown;
  readonly now: Date;
  readonly wanted: Wanted[];
}

type Insert = [PgTable, Row];

interface DraftRow extends RowUpdate {
  machine: Machine;
}

/** What one decision does to one row. */
interface Move {
  name: string;
  machine: Machine;
  event: string;
  draft: DraftRow;
  values: Row;
}

/** The writes of one batch of transitions, in memory. Later decisions see earlier ones; a failed one leaves nothing. */
export class Draft {
  // Rows are keyed by where they are stored, since two machines, or two spellings of an id, may lead to one row.
  private readonly rows = new Map<string, DraftRow>();
  private readonly inserts: Insert[] = [];

  private size = 0;
  private applied = 0;

  /** `written` has the rows that earlier drafts of the same transaction have changed. */
  constructor(
    private readonly app: App,
    private readonly written: ReadonlyMap<string, Row>,
  ) {}

  /** About how many bytes of outcomes, events and values it holds. */
  get bytes(): number {
    return this.size;
  }

  get isEmpty(): boolean {
    return this.inserts.length === 0 && this.updates().length === 0;
  }

  *rowsAfterwards(): Generator<[location: string, row: Row]> {
    for (const [location, { row }] of this.rows) yield [location, row];
  }

  /** None of the decision's rows is busy. */
  decide(decision: Decision): Contribution {
    const contribution = this.decideOrFail(decision);
    this.size += bytesOf(contribution);
    return contribution;
  }

  private decideOrFail(decision: Decision): Contribution {
    try {
      return traced('run', decision.command.name, decision.request, () => this.apply(decision));
    } catch (thrown) {
      return contributionOf(afterThrow(decision.request, decision.command, thrown, this.app.limits));
    }
  }

  /**
   * Inserts go first, since an updated row may refer to one. Those of many decisions are grouped by table. If that
   * breaks a foreign key, each decision ends up alone, and then its inserts keep their order.
   */
  async write(to: MachineRows): Promise<void> {
    for (const entries of this.applied > 1 ? groupBy(this.inserts, ([into]) => into).values() : runsOf(this.inserts)) {
      const rows = entries.map(([, row]) => row);
      await to.insert(entries[0][0], rows);
    }
    for (const [machine, updates] of groupBy(this.updates(), (draft) => draft.machine))
      await to.update(machine, updates);
  }

  private updates(): DraftRow[] {
    return [...this.rows.values()].filter(({ machine, values }) => machine.keys.version in values);
  }

  private apply({ request, command, input, now, wanted }: Decision): Contribution {
    const { requestId, scope } = request;
    const context = { input, requestId, scope, now, ...tickContext(requestId) };
    const moves: Move[] = [];
    for (const { name, options, found } of wanted) {
      const { machine, event } = options;
      const draft = found && this.draftOf(machine, found as StoredRow);
      const twin = moves.find((move) => move.draft === draft);
      if (twin) throw sameEntity(machine, twin.name, name);
      const obstacle = machine.obstacle(draft?.row, event, options.expectedVersion?.(input));
      if (obstacle?.kind === 'already' && command.already) {
        const result = command.already({ ...context, row: copyOf(obstacle.row) });
        return contributionOf(succeed(request, synchronous(result), this.app.limits));
      }
      if (obstacle) throw command.rows ? aboutRow(obstacle.rejection, name) : obstacle.rejection;
      moves.push({ name, machine, event, draft: draft as DraftRow, values: {} });
    }

    const inserts: Insert[] = [];
    const emitter = new Emitter(this.app, request);
    const insert = (table: PgTable, given: Row | Row[]): void => {
      for (const row of Array.isArray(given) ? given : [given]) inserts.push([table, copyOf(row)]);
    };
    const access = command.rows ? namedRows(moves) : oneRow(moves[0] as Move);
    const result = command.decide(
      Object.assign(context, access, { emit: emitter.emit, insert }) as DecisionContext<PgTable, unknown>,
    );
    const finish = succeed(request, synchronous(result), this.app.limits);

    for (const { machine, event, draft, values } of moves) {
      const version = draft.row[machine.keys.version];
      values[machine.keys.state] = machine.edge(event).to;
      values[machine.keys.version] = typeof version === 'bigint' ? version + 1n : Number(version) + 1;
      Object.assign(draft.row, values);
      Object.assign(draft.values, values);
      draft.machine = machine;
      this.size += sizeOf(values);
    }
    this.applied++;
    for (const entry of inserts) {
      this.inserts.push(entry);
      this.size += sizeOf(entry[1]);
    }
    return contributionOf(finish, emitter.close());
  }

  private draftOf(machine: Machine, { location, row }: StoredRow): DraftRow {
    const draft = this.rows.get(location) ?? { machine, row: { ...(this.written.get(location) ?? row) }, values: {} };
    this.rows.set(location, draft);
    return draft;
  }
}

/** Groups the neighbours that go into one table. */
function runsOf(inserts: Insert[]): Iterable<[Insert, ...Insert[]]> {
  let run = 0;
  let previous: PgTable | undefined;
  return groupBy(inserts, ([table]) => {
    if (table !== previous) run++;
    previous = table;
    return run;
  }).values();
}

function oneRow(move: Move): object {
  return { row: copyOf(move.draft.row), update: (given: Row) => assignColumns(move, given) };
}

function namedRows(moves: Move[]): object {
  const rows: Record<string, Row> = {};
  for (const { name, draft } of moves) rows[name] = copyOf(draft.row);
  const update = (name: string, given: Row): void => {
    const move = moves.find((each) => each.name === name);
    if (!move) throw new TypeError(`update() takes the name of a row first: one of ${Object.keys(rows).join(', ')}.`);
    assignColumns(move, given);
  };
  return { rows, update };
}

function sameEntity({ name }: Machine, first: string, second: string): Rejection {
  return reject('SAME_ENTITY', `"${first}" and "${second}" are the same ${name}.`, { rows: [first, second] });
}

function aboutRow({ code, message, details }: Rejection, row: string): Rejection {
  return reject(code, message, { ...(details as object), row });
}

function assignColumns({ machine, draft: { row }, values }: Move, given: Row): void {
  for (const [key, value] of Object.entries(copyOf(given))) {
    if (value === undefined) continue;
    if (isSql(value)) throw new TypeError(`update() takes plain values, since later decisions must see them: ${key}.`);
    if (key !== machine.keys.id && key !== machine.keys.scope) values[key] = value;
    else if (value !== row[key]) throw new TypeError(`update() cannot change ${key}, which names the row.`);
  }
}

function synchronous(result: unknown): unknown {
  if (!isThenable(result)) return result;
  // Calling `then` on anything but a promise could start work, as it does on a query of drizzle's.
  if (isPromise(result)) result.catch(() => undefined);
  throw new TypeError('A transition must be synchronous. Use defineCommand for work that waits.');
}
