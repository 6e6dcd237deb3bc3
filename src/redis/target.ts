import type { Cluster, ClusterOptions, Redis, RedisOptions } from 'ioredis';
import { SetupError } from '../request/errors.js';

export type RedisClient = Redis | Cluster;
/** A URL, or a caller's client. That is only copied, since locks, the queue and waiting each need other options. */
export type RedisTarget = string | RedisClient;

export interface Dialer {
  /** Where it leads, with no credentials. */
  address: string;
  dial(options: RedisOptions): RedisClient;
}

// `URL` takes one host only.
const GROUP_URL = /^redis(s?)\+(cluster|sentinel):\/\/(?:([^/?]*)@)?([^/?@]+)(?:\/([^/?]*))?(?:\/(\d+))?(?:\?(.*))?$/;
const GROUP_FORMS = 'redis+cluster://user:password@host:port,host:port or redis+sentinel://host:port,host:port/name';
const SENTINEL_PARAMETERS = ['sentinelUsername', 'sentinelPassword'];

const retryStrategy = (tries: number): number => Math.min(tries * 100, 1000);

export function isCluster(target: RedisTarget): boolean {
  return typeof target === 'string' ? /^rediss?\+cluster:/.test(target) : target.isCluster;
}

export async function dialerOf(target: RedisTarget): Promise<Dialer> {
  const model = typeof target === 'string' ? await fromUrl(target) : target;
  if (model.options.keyPrefix) {
    throw new SetupError('BullMQ cannot use a Redis client with keyPrefix. Pass one without, and name the `queue`.');
  }
  if (model.isCluster) {
    return { address: 'cluster', dial: (options) => (model as Cluster).duplicate([], clusterOptions(options)) };
  }
  const { host, port, sentinels, name } = (model as Redis).options;
  const own: RedisOptions = { lazyConnect: false, retryStrategy, ...(sentinels && sentinelOptions()) };
  return {
    address: sentinels ? `sentinels of ${name}` : `${host}:${port}`,
    dial: (options) => (model as Redis).duplicate({ ...own, ...options }),
  };
}

function clusterOptions({ enableOfflineQueue = true, ...redisOptions }: RedisOptions): ClusterOptions {
  return {
    lazyConnect: false,
    enableOfflineQueue,
    clusterRetryStrategy: retryStrategy,
    // A node that has gone must leave the pool, or its commands would wait for it instead of for its successor.
    clusterNodeRetryStrategy: null,
    // A host that goes silent closes no connection. Only a fresh map shows that it was replaced.
    slotsRefreshInterval: 3000,
    // The check asks one node, with no deadline, and that node may be the silent one.
    enableReadyCheck: false,
    // A replica may not have a token that was just issued.
    scaleReads: 'master',
    // One node's half-open connection is dropped without disturbing the others.
    redisOptions: { ...redisOptions, socketTimeout: redisOptions.commandTimeout },
  };
}

function sentinelOptions(): RedisOptions {
  return {
    role: 'master',
    // A primary that goes silent closes no connection. Only the sentinels can say that it was replaced.
    failoverDetector: true,
    sentinelCommandTimeout: 1000,
    sentinelRetryStrategy: retryStrategy,
    sentinelReconnectStrategy: retryStrategy,
  };
}

/** A client that never connects, and only holds the options. */
async function fromUrl(url: string): Promise<RedisClient> {
  const { Cluster, Redis } = await import('ioredis');
  if (!/^rediss?\+/.test(url)) return new Redis(url, { lazyConnect: true });
  const { kind, nodes, options } = readGroupUrl(url);
  if (kind === 'sentinel') {
    const { tls } = options;
    return new Redis({
      ...options,
      sentinels: nodes,
      sentinelTLS: tls,
      enableTLSForSentinelMode: true,
      lazyConnect: true,
    });
  }
  // By default names are replaced by addresses, which a certificate would not match.
  const dnsLookup: ClusterOptions['dnsLookup'] = (host, found) => found(null, host);
  return new Cluster(nodes, { redisOptions: options, dnsLookup, lazyConnect: true });
}

function readGroupUrl(url: string): { kind: string; nodes: { host: string; port: number }[]; options: RedisOptions } {
  try {
    const [, secure, kind = '', login = '', hosts = '', name, db, query] = GROUP_URL.exec(url) ?? [];
    const parameters = Object.fromEntries(new URLSearchParams(query));
    const known = kind === 'sentinel' ? SENTINEL_PARAMETERS : [];
    if (!kind || (kind === 'sentinel' ? !name : name || db)) throw new TypeError();
    if (Object.keys(parameters).some((key) => !known.includes(key))) throw new TypeError();
    const nodes = hosts.split(',').map((node) => {
      const { hostname, port } = new URL(`redis://${node.trim()}`);
      if (!hostname) throw new TypeError();
      return { host: hostname.replace(/^\[|\]$/g, ''), port: Number(port || (kind === 'sentinel' ? 26_379 : 6379)) };
    });
    const { username, password } = new URL(`redis://${login}@host`);
    const options: RedisOptions = {
      ...parameters,
      username: decodeURIComponent(username),
      password: decodeURIComponent(password),
      ...(name && { name: decodeURIComponent(name), db: Number(db ?? 0) }),
      ...(secure && { tls: {} }),
    };
    return { kind, nodes, options };
  } catch {
    // With no cause, since that would hold the password.
    throw new SetupError(`REDIS_URL must have the form ${GROUP_FORMS}.`);
  }
}
