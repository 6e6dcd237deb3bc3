import { isPromise } from 'node:util/types';
import type { PgTable } from 'drizzle-orm/pg-core';
import { isSql } from '../../adapters/drizzle/stored-table.js';
import type { App } from '../../define/app.js';
import type { Machine, Row } from '../../define/machine.js';
import type { TransitionCommand } from '../../define/transition.js';
import { Emitter } from '../../events/emit.js';
import { groupBy } from '../../flow/lists.js';
import { isThenable } from '../../request/opaque.js';
import { tickContext } from '../../request/tick-id.js';
import type { Contribution } from '../../settle/change.js';
import { contributionOf } from '../../settle/change.js';
import { afterThrow, succeed } from '../../settle/rules.js';
import { traced } from '../../telemetry/tracing.js';
import type { Task } from '../executor.js';
import type { MachineRows, RowUpdate, StoredRow } from './machine-rows.js';

/** A transition whose input is valid. */
export interface Decision extends Task<TransitionCommand> {
  readonly input: unknown;
  readonly now: Date;
}

type Insert = [PgTable, Row];

interface DraftRow extends RowUpdate {
  machine: Machine;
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

  /** `stored` is the row as it was read, if there is one. */
  decide(decision: Decision, stored: StoredRow | undefined): Contribution {
    const contribution = this.decideOrFail(decision, stored);
    if (contribution.change?.kind === 'finish') this.size += contribution.change.outcome.length;
    for (const { data } of contribution.events) this.size += data.length;
    return contribution;
  }

  private decideOrFail(decision: Decision, stored: StoredRow | undefined): Contribution {
    try {
      const { request, command } = decision;
      return traced('run', command.name, request, () =>
        this.apply(decision, stored && this.draftOf(command.machine, stored)),
      );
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

  private apply({ request, command, input, now }: Decision, draft: DraftRow | undefined): Contribution {
    const { machine, event } = command;
    const obstacle = machine.obstacle(draft?.row, event, command.expectedVersion?.(input));
    if (!draft || (obstacle && !(obstacle.kind === 'already' && command.already))) throw obstacle?.rejection;
    const { requestId, scope } = request;
    const context = { row: copyOf(draft.row), input, requestId, scope, now, ...tickContext(requestId) };
    if (obstacle) return contributionOf(succeed(request, synchronous(command.already?.(context)), this.app.limits));

    const values: Row = {};
    const inserts: Insert[] = [];
    const emitter = new Emitter(this.app, request);
    const result = command.decide({
      ...context,
      emit: emitter.emit,
      update: (given: Row) => assignColumns(machine, draft.row, values, given),
      insert: (table, given) => {
        for (const row of [given].flat() as Row[]) inserts.push([table, copyOf(row)]);
      },
    });
    const finish = succeed(request, synchronous(result), this.app.limits);

    const version = draft.row[machine.keys.version];
    values[machine.keys.state] = machine.edge(event).to;
    values[machine.keys.version] = typeof version === 'bigint' ? version + 1n : Number(version) + 1;
    Object.assign(draft.row, values);
    Object.assign(draft.values, values);
    draft.machine = machine;
    this.applied++;
    this.size += sizeOf(values);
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

function assignColumns(machine: Machine, row: Row, values: Row, given: Row): void {
  for (const [key, value] of Object.entries(copyOf(given))) {
    if (value === undefined) continue;
    if (isSql(value)) throw new TypeError(`update() takes plain values, since later decisions must see them: ${key}.`);
    if (key !== machine.keys.id && key !== machine.keys.scope) values[key] = value;
    else if (value !== row[key]) throw new TypeError(`update() cannot change ${key}, which names the row.`);
  }
}

function sizeOf(value: unknown): number {
  if (typeof value === 'string' || value instanceof Uint8Array) return value.length;
  if (!Array.isArray(value) && !isPlainObject(value)) return 8;
  let size = 0;
  for (const member of Object.values(value)) size += sizeOf(member);
  return size;
}

function isPlainObject(value: unknown): value is Row {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

function synchronous(result: unknown): unknown {
  if (!isThenable(result)) return result;
  // Calling `then` on anything but a promise could start work, as it does on a query of drizzle's.
  if (isPromise(result)) result.catch(() => undefined);
  throw new TypeError('A transition must be synchronous. Use defineCommand for work that waits.');
}

/** The copy is deep wherever a decision could change a value in place. Instances of the user's own classes are shared. */
function copyOf<Value>(value: Value): Value {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(copyOf) as Value;
  if (value instanceof Date) return new Date(value) as Value;
  if (Object.getPrototypeOf(value) !== Object.prototype) return value;
  const copy = { ...value };
  for (const key in copy) if (typeof copy[key] === 'object') copy[key] = copyOf(copy[key]);
  return copy;
}
