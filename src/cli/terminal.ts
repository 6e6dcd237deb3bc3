import { SetupError } from '../request/errors.js';

// What could move the cursor, start an escape sequence, forge a line or reverse the reading order.
const ACTIVE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** One line that a terminal only shows. JSON text stays valid, and parses to the same value. */
export function plain(text: string): string {
  return text.replace(ACTIVE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** The one way to stdout. It waits for a slow reader, so nothing piles up or is cut off at exit. */
export function print(lines: string[]): Promise<void> {
  return new Promise((resolve, reject) => {
    process.stdout.write(lines.map((line) => `${plain(line)}\n`).join(''), (error) =>
      error ? reject(new SetupError('Stopped, because its output was closed.')) : resolve(),
    );
  });
}

export function clip(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most - 1).toWellFormed()}…` : text;
}

/** To the second, in UTC. */
export function moment(iso: string): string {
  return iso.replace(/\.\d+Z$/, 'Z');
}

export type Cell = string | number | null | undefined;

export function table(rows: Cell[][]): string[] {
  const cells = rows.map((row) => row.map((cell) => plain(String(cell ?? ''))));
  const widths = (cells[0] ?? []).map((_, column) =>
    cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0),
  );
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}

export function shellWord(text: string): string {
  return /^[\w./:-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
