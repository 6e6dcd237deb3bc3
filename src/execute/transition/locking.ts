import { getTableName } from 'drizzle-orm';
import { LOCK_NOT_AVAILABLE, sqlState } from '../../adapters/postgres/faults.js';
import type { Session } from '../../adapters/postgres/session.js';
import type { Machine } from '../../define/machine.js';
import { groupBy } from '../../flow/lists.js';
import type { Decision, Wanted } from './draft.js';
import type { FoundRow, MachineRows, RowAddress } from './machine-rows.js';

// The SQLSTATEs of a value that a type cannot read, or that the check of a domain refuses.
const UNFIT_VALUE = /^(22|23514)/;
const WAITING = 'for no key update';
const SKIPPING = 'for no key update skip locked';

type Lock = (machine: Machine, addresses: RowAddress[]) => Promise<FoundRow[]>;

export interface Locking {
  /** Whether every batch of the app takes its rows in one order, and waits for each. */
  inOrder: boolean;
  /** Whether the batch is one request, which is then to blame for any fault. */
  alone: boolean;
}

/** Locks and reads the rows that the decisions want, and fills in `found`. A row that stays locked is `busy`. */
export async function lockRows(
  session: Session,
  rows: MachineRows,
  decisions: Decision[],
  { inOrder, alone }: Locking,
): Promise<void> {
  const byMachine = groupBy(
    decisions.flatMap(({ wanted }) => wanted),
    ({ options }) => options.machine,
  );
  const machines = [...byMachine.keys()].sort((a, b) => (rankOf(a) < rankOf(b) ? -1 : 1));
  const lockAll = async (lock: Lock): Promise<true> => {
    for (const machine of machines) {
      // A hot row is read once, however many of the batch want it.
      const keyOf = ({ scope, id }: Wanted): string => (machine.keys.scope ? `${scope}\n${id}` : String(id));
      const byRow = groupBy(byMachine.get(machine) as Wanted[], keyOf);
      const wanting = inOrder ? [...byRow.keys()].sort().map((key) => byRow.get(key) as [Wanted]) : [...byRow.values()];
      const addresses = wanting.map(([first]) => first);
      const found = await lock(machine, addresses).catch((error: unknown) => {
        // An id that its column cannot hold, such as a malformed UUID, names no row.
        if (alone && UNFIT_VALUE.test(sqlState(error))) throw machine.obstacle(undefined, '', undefined)?.rejection;
        throw error;
      });
      for (const [index, all] of wanting.entries()) for (const each of all) each.found = found[index];
    }
    return true;
  };
  const waitForAll = (): Promise<true> => lockAll((machine, addresses) => rows.read(machine, addresses, WAITING));
  if (inOrder && (await unlessLocked(session, waitForAll))) return;
  await lockAll((machine, addresses) => lockWhatIsFree(session, rows, machine, addresses, !inOrder));
}

/** Takes the rows that it can get quickly, so that one long transaction does not hold up the batch. */
async function lockWhatIsFree(
  session: Session,
  rows: MachineRows,
  machine: Machine,
  addresses: RowAddress[],
  mayWait: boolean,
): Promise<FoundRow[]> {
  const found: FoundRow[] = await rows.read(machine, addresses, SKIPPING);
  const missing = addresses.filter((_, index) => !found[index]);
  if (missing.length === 0) return found;
  // Waiting once joins the row's queue; with skipping alone, a row in constant use would never be ours.
  const rest: FoundRow[] =
    (mayWait && (await unlessLocked(session, () => rows.read(machine, missing, WAITING)))) ||
    (await rows.read(machine, missing, '')).map((row) => row && 'busy');
  return found.map((row) => row ?? rest.shift());
}

/** Gives `undefined` if a wait for a lock ran out. The locks that `work` had taken are then given up. */
async function unlessLocked<Value>(session: Session, work: () => Promise<Value>): Promise<Value | undefined> {
  session.send({ text: 'savepoint locking' });
  try {
    const value = await work();
    session.send({ text: 'release locking' });
    return value;
  } catch (error) {
    if (sqlState(error) !== LOCK_NOT_AVAILABLE) throw error;
    session.send({ text: 'rollback to locking; release locking' });
    return undefined;
  }
}

function rankOf({ table, name }: Machine): string {
  return `${getTableName(table)} ${name}`;
}
