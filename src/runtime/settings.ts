import { readFileSync } from 'node:fs';
import type { ConnectionOptions } from 'node:tls';
import { checkWhole } from '../define/definition.js';
import { SetupError } from '../request/errors.js';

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

function oneOf<const Choice extends string>(name: string, choices: Choice[]): Choice | undefined {
  const value = text(name)?.toLowerCase() as Choice | undefined;
  if (value === undefined || choices.includes(value)) return value;
  throw new SetupError(`${name} must be one of ${choices.join(', ')}.`);
}

function file(name: string): Buffer | undefined {
  const path = text(name);
  try {
    return path === undefined ? undefined : readFileSync(path);
  } catch (error) {
    // Not the path, in case a key was pasted in its place.
    throw new SetupError(`${name} must name a file that can be read (${(error as NodeJS.ErrnoException).code}).`);
  }
}

function sslFiles(server: 'KAFKA' | 'REDIS'): ConnectionOptions | undefined {
  const [ca, cert, key] = ['CA', 'CERT', 'KEY'].map((part) => file(`${server}_SSL_${part}_FILE`));
  if (!cert !== !key) throw new SetupError(`Set both ${server}_SSL_CERT_FILE and ${server}_SSL_KEY_FILE, or neither.`);
  return ca || cert ? { ca, cert, key } : undefined;
}

function kafkaSsl(): ConnectionOptions | undefined {
  const wanted = oneOf('KAFKA_SSL', ['true', 'false']);
  const files = sslFiles('KAFKA');
  if (wanted === 'false' && files) throw new SetupError('KAFKA_SSL is false, but a KAFKA_SSL_ file is set.');
  return files ?? (wanted === 'true' ? {} : undefined);
}

type SaslMechanism = 'plain' | 'scram-sha-256' | 'scram-sha-512';

function kafkaSasl(): { mechanism: SaslMechanism; username: string; password: string } | undefined {
  const mechanism = oneOf('KAFKA_SASL_MECHANISM', ['plain', 'scram-sha-256', 'scram-sha-512']);
  const username = text('KAFKA_SASL_USERNAME');
  const password = text('KAFKA_SASL_PASSWORD');
  if (username && password) return { mechanism: mechanism ?? 'plain', username, password };
  if (mechanism || username || password)
    throw new SetupError('SASL needs KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD.');
  return undefined;
}

const REDIS_SCHEMES = ['', '+cluster', '+sentinel'].flatMap((kind) => [`redis${kind}`, `rediss${kind}`]);

export const MIN_LEASE_MS = 200;

export const settings = {
  databaseUrl: (): string | undefined => url('DATABASE_URL', ['postgres', 'postgresql']),
  dataDir: (): string => text('ONCEWARD_DATA_DIR') ?? '.onceward',
  poolSize: (): number | undefined => whole('ONCEWARD_POOL_SIZE', 3),
  pipeline: (): boolean => oneOf('ONCEWARD_PIPELINE', ['true', 'false']) !== 'false',
  prepare: (): boolean => oneOf('ONCEWARD_PREPARE', ['true', 'false']) === 'true',
  redisUrl: (): string | undefined => url('REDIS_URL', REDIS_SCHEMES),
  redisSsl: (): ConnectionOptions | undefined => sslFiles('REDIS'),
  kafkaBrokers: (): string[] => text('KAFKA_BROKERS')?.match(/[^\s,]+/g) ?? [],
  kafkaSsl,
  kafkaSasl,
  kafkaGroupId: (): string | undefined => text('KAFKA_GROUP_ID'),
  kafkaPartitions: (): number | undefined => whole('KAFKA_PARTITIONS', 1),
  transport: (): 'bullmq' | 'kafka' | undefined => oneOf('ONCEWARD_TRANSPORT', ['bullmq', 'kafka']),
  queue: (): string | undefined => text('ONCEWARD_QUEUE'),
  leaseMs: (): number => whole('ONCEWARD_LEASE_MS', MIN_LEASE_MS) ?? 15_000,
  drainMs: (): number => whole('ONCEWARD_DRAIN_MS', 0) ?? 10_000,
  logLevel: (): string => oneOf('LOG_LEVEL', ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent']) ?? 'info',
  logFormat: (): string | undefined => oneOf('LOG_FORMAT', ['json', 'text']),
  maxInFlight: (): number => whole('ONCEWARD_MAX_IN_FLIGHT', 1) ?? 2048,
  maxStreams: (): number => whole('ONCEWARD_MAX_STREAMS', 1) ?? 10_000,
  corsOrigins: (): string[] => text('ONCEWARD_CORS_ORIGINS')?.match(/[^\s,]+/g) ?? [],
  maxTokens: (): number | undefined => whole('ONCEWARD_MAX_TOKENS', 1),
  host: (): string => text('HOST') ?? '127.0.0.1',
  port: (): number => whole('PORT', 0, 65_535) ?? 3000,
  adminPort: (): number | undefined => whole('ONCEWARD_ADMIN_PORT', 0, 65_535),
  app: (): string | undefined => text('ONCEWARD_APP'),
  adminUrl: (): string | undefined => text('ONCEWARD_ADMIN_URL'),
  adminKey: (): string | undefined => text('ONCEWARD_ADMIN_KEY'),
  adminKeys: (): { name: string; key: string }[] =>
    keys('ONCEWARD_ADMIN_KEYS', 'name').map(([name, key]) => ({ name, key })),
  apiKeys: (): { scope: string; key: string }[] =>
    keys('ONCEWARD_API_KEYS', 'scope').map(([scope, key]) => ({ scope, key })),
};
