import { createHash } from 'node:crypto';

export const WALLETS = { uniform: 10_000, hot: 1 };
export type Load = keyof typeof WALLETS;

export const SUBMITTERS = 256;
export const OPENING_BALANCE = 1_000_000_000;

export interface Debit {
  requestId: string;
  walletId: string;
  amount: number;
}

export interface Workload {
  debits: Debit[];
  /** The debits in sending order, with every fifth a second time. */
  submissions: Debit[];
}

/** A repeat comes up to this many places after its original: some race it, and some find it finished. */
const REPEAT_WITHIN = 1000;

/** The same for every contestant and round. Ids are as scattered as UUIDs, which is what an index meets in use. */
export function workload(load: Load, size: number): Workload {
  const places: { debit: Debit; place: number }[] = [];
  const debits = Array.from({ length: size }, (_, index) => {
    const dice = createHash('sha256').update(String(index)).digest();
    const debit = {
      requestId: dice.toString('hex', 16),
      walletId: `w${1 + (dice.readUInt32BE(0) % WALLETS[load])}`,
      amount: 1 + (dice.readUInt32BE(4) % 100),
    };
    places.push({ debit, place: index });
    if (index % 5 === 0) places.push({ debit, place: index + (dice.readUInt32BE(8) % REPEAT_WITHIN) });
    return debit;
  });
  return { debits, submissions: places.sort((a, b) => a.place - b.place).map(({ debit }) => debit) };
}
