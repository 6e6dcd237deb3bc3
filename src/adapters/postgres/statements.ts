const LETTER = 'A-Za-z_\\x80-\\uffff';
const ESCAPED_STRING = String.raw`'[^'\\]*(?:(?:\\.|''|'[ \t\f]*(?:--[^\n\r]*)?[\n\r](?:\s|--[^\n\r]*[\n\r])*')[^'\\]*)*'?`;
const tokensWith = (plainString: string): RegExp =>
  new RegExp(
    [
      String.raw`(?<comment>--[^\n\r]*|/\*)`,
      String.raw`(?<dollars>\$(?:[${LETTER}][${LETTER}0-9]*)?\$)`,
      `[eE]${ESCAPED_STRING}`,
      plainString,
      '(?<quoted>(?:"[^"]*")+)',
      `(?<word>[${LETTER}][${LETTER}0-9$]*)`,
      ';',
    ].join('|'),
    'gs',
  );
const TOKENS = { standard: tokensWith(`'[^']*'?`), escaping: tokensWith(ESCAPED_STRING) };
const ONE_PLAIN_STATEMENT = /^\s*(select|insert|update|delete|with)\b[^;]*$/i;
const WORDS_KEPT = 5;

/**
 * The first words of each statement in a text, as Postgres would split it. Keywords and names come in lower case,
 * unless they were quoted. `strings` is `escaping` for a session in which `standard_conforming_strings` is off.
 */
export function statementHeads(text: string, strings: keyof typeof TOKENS = 'standard'): string[][] {
  const plain = ONE_PLAIN_STATEMENT.exec(text)?.[1];
  if (plain) return [[plain.toLowerCase()]];
  const heads: string[][] = [];
  let head: string[] = [];
  let previous = ';';
  // The body of a function that is written as BEGIN ATOMIC … END holds semicolons, but is part of one statement.
  let inBody = false;
  for (const token of significantTokens(text, TOKENS[strings])) {
    if (inBody) inBody = !(token === 'end' && (previous === ';' || previous === 'atomic'));
    else if (token === ';') head = [];
    else {
      if (head.length === 0) heads.push(head);
      if (head.length < WORDS_KEPT) head.push(token.replaceAll('"', ''));
      inBody =
        token === 'atomic' &&
        previous === 'begin' &&
        /^create (or replace )?(function|procedure) /.test(head.join(' '));
    }
    previous = token;
  }
  return heads;
}

/** Gives words, quoted names and semicolons. It passes over comments, strings and operators. */
function* significantTokens(text: string, pattern: RegExp): Generator<string> {
  const tokens = new RegExp(pattern);
  for (let match = tokens.exec(text); match; match = tokens.exec(text)) {
    const { comment, dollars, quoted, word } = match.groups ?? {};
    if (comment === '/*') tokens.lastIndex = endOfComment(text, tokens.lastIndex);
    else if (dollars) {
      const closing = text.indexOf(dollars, tokens.lastIndex);
      tokens.lastIndex = closing === -1 ? text.length : closing + dollars.length;
    } else if (word) yield word.toLowerCase();
    else if (quoted || match[0] === ';') yield match[0];
  }
}

/** Block comments nest in Postgres. */
function endOfComment(text: string, from: number): number {
  const marks = /\/\*|\*\//g;
  marks.lastIndex = from;
  for (let depth = 1; depth > 0; ) {
    const mark = marks.exec(text);
    if (!mark) return text.length;
    depth += mark[0] === '/*' ? 1 : -1;
  }
  return marks.lastIndex;
}

export type SavepointAction = { kind: 'savepoint' | 'release' | 'rollback'; name: string };

export function savepointActionOf([verb, ...rest]: string[]): SavepointAction | undefined {
  const isOne = verb === 'savepoint' || verb === 'release' || (verb === 'rollback' && rest.includes('to'));
  return isOne ? { kind: verb, name: rest.at(-1) ?? '' } : undefined;
}

/** Whether the statement begins or ends a transaction. Only one at the top level can: a DO block or a procedure fails. */
export function controlsTransaction(head: string[]): boolean {
  const [verb = '', second] = head;
  if (verb === 'rollback') return savepointActionOf(head) === undefined;
  if (verb === 'prepare') return second === 'transaction' && !head.includes('as');
  return ['begin', 'start', 'commit', 'end', 'abort'].includes(verb);
}

const LASTING_CALL = /pg_(try_)?advisory_lock|set_config\s*\((?![^()]*,\s*true\s*\))/i;

/** Whether the text may leave something on its connection. What a function does inside itself does not show here. */
export function mayChangeSession(text: string, heads: string[][]): boolean {
  const lasts = ([verb = '', ...rest]: string[]): boolean => {
    if (verb === 'set') return !['local', 'constraints', 'transaction'].includes(rest[0] ?? '');
    if (verb === 'create') return rest.includes('temp') || rest.includes('temporary');
    if (verb === 'declare') return rest.includes('hold');
    return ['reset', 'listen', 'prepare', 'load', 'do'].includes(verb);
  };
  return heads.some(lasts) || LASTING_CALL.test(text);
}

// A machine's own statements may set two settings, which change only how values are written out.
const SESSION_FUNCTION = /set_config(?!\('(DateStyle|extra_float_digits)')|advisory_lock/i;
const ROW_VERBS = new Set(['insert', 'update', 'delete', 'with', 'savepoint', 'release', 'rollback']);

/** Whether the text is what an ORM sends. A SELECT with no FROM is there for the sake of a function, which may do anything. */
export function onlyReadsOrWritesRows(text: string, heads: string[][]): boolean {
  const isAboutRows = ([verb = '']: string[]): boolean =>
    ROW_VERBS.has(verb) || (verb === 'select' && /\bfrom\b/i.test(text));
  return heads.every(isAboutRows) && !SESSION_FUNCTION.test(text);
}

const SHARING_VERBS = new Set([...ROW_VERBS, 'select', 'merge', 'values', 'table', 'call', 'lock', 'notify', 'show']);

/** Whether all that the text can be seen to leave in its transaction is rows, locks and what `reset all` undoes. */
export function mayShareTransaction(text: string, heads: string[][]): boolean {
  const mayShare = ([verb = '', second, third]: string[]): boolean =>
    SHARING_VERBS.has(verb) || (verb === 'set' && second === 'local' && !/^(session|transaction)/.test(third ?? ''));
  return heads.every(mayShare) && !LASTING_CALL.test(text);
}
