import { isUtf8 } from 'node:buffer';
import type { RefusalCode } from '../../request/errors.js';

export type Line = { number: number; text: string } | { number: number; code: RefusalCode; detail: string };

const NEWLINE = 0x0a;

/**
 * The lines that are not blank, in groups as they arrive. `readline` would hold a line of any length, and would
 * replace bytes that are not UTF-8 where they must be refused.
 */
export async function* readLines(input: AsyncIterable<Buffer>, maxBytes: number): AsyncGenerator<Line[]> {
  let number = 0;
  let parts: Buffer[] = [];
  let size = 0;
  const add = (part: Buffer): void => {
    size += part.length;
    if (size <= maxBytes) parts.push(part);
  };
  const end = (): Line[] => {
    const [bytes, length] = [Buffer.concat(parts), size];
    [parts, size] = [[], 0];
    number++;
    if (length > maxBytes)
      return [{ number, code: 'TOO_LARGE', detail: `The line is ${length} bytes; the limit is ${maxBytes}.` }];
    if (!isUtf8(bytes))
      return [{ number, code: 'INVALID_INPUT', detail: 'The line is not UTF-8 text. Save the file as UTF-8.' }];
    // `trim` takes a BOM and a CR, too.
    const text = bytes.toString().trim();
    return text === '' ? [] : [{ number, text }];
  };
  for await (const chunk of input) {
    const lines: Line[] = [];
    let start = 0;
    for (let at = chunk.indexOf(NEWLINE); at >= 0; at = chunk.indexOf(NEWLINE, start)) {
      add(chunk.subarray(start, at));
      lines.push(...end());
      start = at + 1;
    }
    add(chunk.subarray(start));
    yield lines;
  }
  yield end();
}
