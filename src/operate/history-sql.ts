import type { Queryable } from '../adapters/postgres/driver.js';
import { asMs, queryRows } from '../adapters/postgres/sql.js';
import type { Cancellation, HistoryEntry, Signature } from '../define/admin.js';
import { storableText } from '../request/log.js';

export function signatureValues({ actor = 'library', note }: Signature): [actor: string, note: string | null] {
  return [storableText(actor), note === undefined ? null : storableText(note)];
}

export async function noteAction(
  on: Queryable,
  seqs: string[],
  event: HistoryEntry['event'],
  signature: Signature,
  detail?: string,
): Promise<void> {
  const text =
    'insert into onceward.history (seq, event, detail, actor, note) select unnest($1::bigint[]), $2, $3, $4, $5';
  await queryRows(on, text, [seqs, event, detail, ...signatureValues(signature)]);
}

export async function readHistory(on: Queryable, seq: string, afterId = '0'): Promise<HistoryEntry[]> {
  const rows = await queryRows<Omit<HistoryEntry, 'at'> & { at: number }>(
    on,
    `select ${asMs('at')} as at, event, detail, actor, note from onceward.history
     where seq = $1 and id > $2 order by id`,
    [seq, afterId],
  );
  return rows.map((row) => ({ ...row, at: new Date(row.at) }));
}

/** Gives the cancel that came first, if there was one. The note of a later one is kept, unless it is there already. */
export async function noteRepeatedCancel(
  on: Queryable,
  seq: string,
  signature: Signature,
): Promise<Cancellation['earlier']> {
  const cancels = (await readHistory(on, seq)).filter(({ event }) => event.includes('cancel'));
  const [first] = cancels;
  if (!first) return undefined;
  const [actor, note] = signatureValues(signature);
  if (note !== null && !cancels.some((entry) => entry.actor === actor && entry.note === note))
    await noteAction(on, [seq], 'cancel_repeated', signature);
  return { at: first.at, actor: first.actor, note: first.note };
}
