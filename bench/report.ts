/** Commands per second in each round, by contestant. */
export type Rates = Map<string, number[]>;

function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

function spread(values: number[], digits: number): string {
  const format = (value: number): string =>
    value.toLocaleString('en-US', { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return `${format(median(values))} (${format(Math.min(...values))} to ${format(Math.max(...values))})`;
}

/** A Markdown table. Ratios are taken within each round, so that a slow spell of the machine hits both sides. */
export function report(byLoad: Map<string, Rates>, baseline: string): string {
  const rows = [...byLoad].flatMap(([load, rates]) =>
    [...rates].map(([contestant, own]) => {
      const ratios = own.map((rate, round) => rate / (rates.get(baseline)?.[round] ?? Number.NaN));
      return [load, contestant, spread(own, 0), contestant === baseline ? '1' : spread(ratios, 2)];
    }),
  );
  const head = ['Load', 'Contestant', 'Commands/s: median (range)', `Ratio to ${baseline}`];
  return [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}
