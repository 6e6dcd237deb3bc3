import { hash } from 'node:crypto';

export const WALLETS = { uniform: 10_000, hot: 1, transfers: 10_000 };
export type Load = keyof typeof WALLETS;

export const OPENING_BALANCE = 1_000_000_000_000;

export interface Debit {
  requestId: string;
  walletId: string;
  amount: number;
  /** For a transfer, the wallet that gets the money. */
  to?: string;
}

/** A repeat comes up to this many places after its original: some race it, and some find it finished. */
const REPEAT_WITHIN = 1000;

const dice = (requestId: string, at: number): number => Number.parseInt(requestId.slice(at, at + 7), 16);

/** The same for every contestant and round. Ids are as scattered as UUIDs, which is what an index meets in use. */
export function debitsFrom(first: number, count: number, load: Load): Debit[] {
  return Array.from({ length: count }, (_, index) => {
    const requestId = hash('md5', String(first + index));
    const walletId = `w${1 + (dice(requestId, 8) % WALLETS[load])}`;
    const debit = { requestId, walletId, amount: 1 + (dice(requestId, 16) % 100) };
    if (load !== 'transfers') return debit;
    const onward = 1 + (dice(requestId, 0) % (WALLETS[load] - 1));
    return { ...debit, to: `w${1 + ((dice(requestId, 8) + onward) % WALLETS[load])}` };
  });
}

/** The ledger rows that the first `count` debits must leave, worked out again in SQL. */
export function expectedLedger(count: number, load: Load): string {
  const sqlDice = (at: number): string => `('x' || substr(id, ${at + 1}, 7))::bit(28)::int`;
  const [amount, ids] = [`(1 + ${sqlDice(16)} % 100)`, `generate_series(0, ${count - 1}) n, md5(n::text) id`];
  const debits = `select id, 'w' || 1 + ${sqlDice(8)} % ${WALLETS[load]}, -${amount} from ${ids}`;
  if (load !== 'transfers') return debits;
  const to = `(${sqlDice(8)} + 1 + ${sqlDice(0)} % ${WALLETS[load] - 1}) % ${WALLETS[load]}`;
  return `${debits} union all select id, 'w' || 1 + ${to}, ${amount} from ${ids}`;
}

/** The sending order, with every fifth debit a second time. */
export function withRepeats(debits: Debit[]): Debit[] {
  const places = debits.map((debit, place) => ({ debit, place }));
  const repeats = places
    .filter(({ place }) => place % 5 === 0)
    .map(({ debit, place }) => ({ debit, place: place + (dice(debit.requestId, 24) % REPEAT_WITHIN) }));
  return [...places, ...repeats].sort((a, b) => a.place - b.place).map(({ debit }) => debit);
}
