import { checkWhole } from './app/definition.js';
import { SetupError } from './request/errors.js';

// Each setting is read when it is needed, so that a library user's unrelated PORT or HOST cannot stop `connect`.

/** An empty variable counts as unset, which is how compose files and shells pass "none". */
function text(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

function whole(name: string, least: number, most?: number): number | undefined {
  const value = text(name);
  return value === undefined ? undefined : checkWhole(name, Number(value), least, most);
}

function url(name: string, schemes: string[]): string | undefined {
  const value = text(name);
  if (value === undefined || schemes.some((scheme) => value.startsWith(`${scheme}://`))) return value;
  throw new SetupError(`${name} must be a URL such as ${schemes[0]}://user:password@host:port.`);
}

/** Reads `owner:key,owner:key`. Messages give the entry's number, since its text is a secret. */
function keys(name: string, owner: string): [owner: string, key: string][] {
  const entries = (text(name) ?? '').split(',').filter((entry) => entry.trim() !== '');
  const seen = new Set<string>();
  return entries.map((entry, index) => {
    const [, holder = '', key] = /^([^:]*):\s*(\S+)$/.exec(entry.trim()) ?? [];
    if (!key) throw new SetupError(`Entry ${index + 1} of ${name} must have the form ${owner}:key.`);
    if (seen.has(key)) throw new SetupError(`Entry ${index + 1} of ${name} repeats a key. Give each its own.`);
    seen.add(key);
    return [holder.trim(), key];
  });
}

function oneOf(name: string, choices: string[]): string | undefined {
  const value = text(name)?.toLowerCase();
  if (value === undefined || choices.includes(value)) return value;
  throw new SetupError(`${name} must be one of ${choices.join(', ')}.`);
}

export const MIN_LEASE_MS = 200;

export const settings = {
  databaseUrl: (): string | undefined => url('DATABASE_URL', ['postgres', 'postgresql']),
  dataDir: (): string => text('ONCEWARD_DATA_DIR') ?? '.onceward',
  poolSize: (): number | undefined => whole('ONCEWARD_POOL_SIZE', 3),
  redisUrl: (): string | undefined => url('REDIS_URL', ['redis', 'rediss']),
  transport: (): string | undefined => text('ONCEWARD_TRANSPORT'),
  queue: (): string | undefined => text('ONCEWARD_QUEUE'),
  leaseMs: (): number => whole('ONCEWARD_LEASE_MS', MIN_LEASE_MS) ?? 15_000,
  drainMs: (): number => whole('ONCEWARD_DRAIN_MS', 0) ?? 10_000,
  logLevel: (): string => oneOf('LOG_LEVEL', ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent']) ?? 'info',
  logFormat: (): string | undefined => oneOf('LOG_FORMAT', ['json', 'text']),
  host: (): string => text('HOST') ?? '127.0.0.1',
  port: (): number => whole('PORT', 0, 65_535) ?? 3000,
  adminPort: (): number | undefined => whole('ONCEWARD_ADMIN_PORT', 0, 65_535),
  adminKeys: (): { name: string; key: string }[] =>
    keys('ONCEWARD_ADMIN_KEYS', 'name').map(([name, key]) => ({ name, key })),
  apiKeys: (): { scope: string; key: string }[] =>
    keys('ONCEWARD_API_KEYS', 'scope').map(([scope, key]) => ({ scope, key })),
};
