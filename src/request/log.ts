/** The part of pino that Onceward uses. */
export interface Logger {
  debug(fields: object, message: string): void;
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}

const MAX_TEXT = 2000;
// 22P05 is left out, since all that it quotes is the names of two encodings.
const SQL_DATA_EXCEPTION = /^22(?!P05)[0-9A-Z]{3}$/;

/** Text that Postgres can store and a log can carry, whatever it was made from. */
export function storableText(text: string): string {
  return text.slice(0, MAX_TEXT).toWellFormed().replaceAll('\0', '\uFFFD');
}

/** Describes anything thrown, for operators, without SQL parameters. Log this, never the error itself. */
export function describeError(thrown: unknown): string {
  const parts: string[] = [];
  try {
    for (let error = thrown; error !== undefined && error !== null && parts.length < 5; ) {
      if (typeof error !== 'object') {
        parts.push(String(error));
        break;
      }
      const { name, message, code, cause } = error as Error & { code?: unknown };
      const label = typeof code === 'string' ? code : (name ?? 'Error');
      // drizzle's message lists every parameter, and Postgres quotes the value that it could not read.
      if ('query' in error && 'params' in error) parts.push('A query failed');
      else if (name?.startsWith('PrismaClient')) parts.push(`${label}: ${prismaCause(message)}`);
      else if (SQL_DATA_EXCEPTION.test(label)) parts.push(`${label}: ${message.replace(/".*"/s, '"…"')}`);
      else parts.push(message ? `${label}: ${message}` : label);
      error = cause;
    }
  } catch {
    parts.push('A value that cannot be described');
  }
  return storableText(parts.join(', caused by ') || String(thrown));
}

/** Prisma's message shows the call with its arguments, and names the cause in its last line, which may quote a value. */
function prismaCause(message: string): string {
  const masked = /violates|does not exist|permission denied/.test(message)
    ? message
    : message.replace(/(?<!\w)(["']).*\1/g, '"…"');
  return masked.trimEnd().split('\n').at(-1) ?? '';
}

/** The frames of a stack trace, without the message above them. */
export function stackFrames(thrown: unknown): string | undefined {
  if (!(thrown instanceof Error) || typeof thrown.stack !== 'string') return undefined;
  return storableText((thrown.stack.replace(thrown.message, '').match(/^ +at .*/gm) ?? []).join('\n'));
}
