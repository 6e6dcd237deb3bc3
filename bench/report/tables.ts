import type { Reading, Suite, Target } from '../harness/suite.js';
import type { Results } from './results.js';

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

export function formatNumber(value: number): string {
  return value.toLocaleString('en-US', value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

export function spread(values: number[], unit = ''): string {
  if (values.length === 0) return '';
  const [least, most] = [Math.min(...values), Math.max(...values)].map(formatNumber);
  return `${formatNumber(median(values))}${unit}${least === most ? '' : ` (${least} to ${most})`}`;
}

export function table(head: string[], rows: string[][]): string {
  return [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

/** One value for each round. */
export function valuesOf({ contestants }: Results, [contestant, figure]: Reading): number[] {
  return contestants[contestant]?.flatMap((figures) => figures[figure] ?? []) ?? [];
}

/** Ratios are taken within each round, so that a slow spell of the machine hits both sides. */
export function outcomes(results: Results, { of, over }: Target): number[] {
  const own = valuesOf(results, of);
  if (!over) return own;
  const rival = valuesOf(results, over);
  if (rival.length === 0) return [];
  return own.map((value, round) => value / ((rival.length === own.length && rival[round]) || median(rival)));
}

function subjectOf({ of: [contestant, figure], over }: Target): string {
  if (!over) return `${contestant}: ${figure}`;
  if (over[0] === contestant) return `${figure} ÷ ${over[1]}`;
  return over[1] === figure ? `${contestant} ÷ ${over[0]}: ${figure}` : `${contestant}: ${figure} ÷ ${over.join(': ')}`;
}

function targetRow(results: Results, target: Target): string[][] {
  const values = outcomes(results, target);
  if (values.length === 0) return [];
  const { atLeast, atMost, over } = target;
  const unit = over ? '×' : '';
  const measured = [subjectOf(target), spread(values, unit)];
  const verdict = (met: boolean): string => (met ? 'met' : '**missed**');
  if (atLeast !== undefined) return [[...measured, `at least ${atLeast}${unit}`, verdict(median(values) >= atLeast)]];
  if (atMost !== undefined) return [[...measured, `at most ${atMost}${unit}`, verdict(median(values) <= atMost)]];
  return [[...measured, '', '']];
}

/** Markdown: the median and range of each figure, and then the ratios and targets. */
export function report(suite: Suite, results: Results): string {
  const names = Object.keys(results.contestants);
  const figures = suite.figures ?? [...new Set(Object.values(results.contestants).flat().flatMap(Object.keys))];
  const cell = (name: string, figure: string): string => spread(valuesOf(results, [name, figure]));
  const measured =
    names.length <= 2 && figures.length > 2
      ? table(
          ['', ...names],
          figures.map((figure) => [figure, ...names.map((name) => cell(name, figure))]),
        )
      : table(
          ['', ...figures],
          names.map((name) => [name, ...figures.map((figure) => cell(name, figure))]),
        );
  const targets = suite.targets?.flatMap((target) => targetRow(results, target)) ?? [];
  return targets.length === 0 ? measured : `${measured}\n\n${table(['', 'Measured', 'Target', ''], targets)}`;
}
