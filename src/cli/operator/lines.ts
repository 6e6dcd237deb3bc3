import { isUtf8 } from 'node:buffer';
import { OncewardError, type RefusalCode } from '../../request/errors.js';

export type Line = { number: number; text: string } | { number: number; code: RefusalCode; detail: string };

const NEWLINE = 0x0a;

// Read line by line, such a file gives a flood of refusals, or has only its last envelope submitted.
const OTHER_FORMS: [firstLine: RegExp, fault: string][] = [
  [/\0.\0/, 'is UTF-16, or not text. Save it as UTF-8.'],
  [/^\[/, "is a JSON array. Put one envelope on each line, as jq -c '.[]' does."],
  [/^\{$/, 'spreads an envelope over several lines. Put one on each line, as jq -c . does.'],
  [/\}\s*\r\s*\{/, 'ends its lines with CR alone. Save it with LF or CRLF.'],
];
const OPENING_BYTES = 8192;

/** Throws if the whole file is in another form. Gives false for a blank line, which shows nothing. */
function checkOpening(line: Buffer): boolean {
  const text = line.toString('utf8', 0, OPENING_BYTES).trim();
  const fault = OTHER_FORMS.find(([firstLine]) => firstLine.test(text))?.[1];
  if (fault) throw new OncewardError('INVALID_INPUT', `Nothing was submitted. The file ${fault}`);
  return text !== '';
}

/**
 * The lines that are not blank, in groups as they arrive. `readline` would hold a line of any length, and would
 * replace bytes that are not UTF-8 where they must be refused.
 */
export async function* readLines(input: AsyncIterable<Buffer>, maxBytes: number): AsyncGenerator<Line[]> {
  let number = 0;
  let parts: Buffer[] = [];
  let size = 0;
  let opened = false;
  const add = (part: Buffer): void => {
    size += part.length;
    if (size <= maxBytes) parts.push(part);
  };
  const end = (): Line[] => {
    const [bytes, length] = [Buffer.concat(parts), size];
    [parts, size] = [[], 0];
    number++;
    if (!opened) opened = checkOpening(bytes);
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
