import { pino } from 'pino';
import type { Logger } from '../request/log.js';
import { settings } from '../settings.js';

export async function createLogger(defaultFormat: 'json' | 'text'): Promise<Logger> {
  const level = settings.logLevel();
  if ((settings.logFormat() ?? defaultFormat) === 'json') return pino({ level }) as Logger;
  const { default: pretty } = await import('pino-pretty');
  const colorize = process.stdout.isTTY === true && pretty.isColorSupported;
  return pino({ level, base: null }, pretty({ sync: true, singleLine: true, colorize })) as Logger;
}
