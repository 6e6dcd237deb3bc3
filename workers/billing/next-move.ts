const DAY_MS = 86_400_000;
/** Counted from the first try. A try with a new card neither uses one of these nor moves them. */
const RETRY_DAYS = [1, 3, 7];

export interface DeclinedTry {
  card: string;
  atMs: number;
}

export type Move =
  { kind: 'charge'; card: string; amount: number; atMs: number } | { kind: 'wait'; ms: number } | { kind: 'lapse' };

/** What the renewal of an active subscription does next. */
export function nextMove({ card, amount }: { card: string; amount: number }, declined: DeclinedTry[], now: Date): Move {
  const atMs = now.getTime();
  const [first, last] = [declined[0], declined.at(-1)];
  if (!first || card !== last?.card) return { kind: 'charge', card, amount, atMs };
  const retryAtMs = RETRY_DAYS.map((days) => first.atMs + days * DAY_MS).find((time) => time > last.atMs);
  if (retryAtMs === undefined) return { kind: 'lapse' };
  return retryAtMs > atMs ? { kind: 'wait', ms: retryAtMs - atMs } : { kind: 'charge', card, amount, atMs };
}
