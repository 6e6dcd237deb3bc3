import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Cluster, Redis } from 'ioredis';
import { Child } from '../../support/child.js';
import { freePort, until, type World } from '../../support/index.js';
import { temporaryFolder } from '../../support/leftovers.js';
import { programPath } from '../../support/programs.js';
import type { Certificates } from './certificates.js';
import { Daemon } from './daemon.js';

// With characters that a URL must escape.
const PASSWORD = 'p@ss/word,1';
const LOGIN = `:${encodeURIComponent(PASSWORD)}@`;
const HOST = '127.0.0.1';
const SLOTS = 16_384;
const DOWN_AFTER_MS = 2000;

export interface RedisOptions {
  program?: string;
  certificates?: Certificates;
}

// biome-ignore lint/suspicious/noExplicitAny: each command has a reply of its own shape
export type RedisNode = Daemon & { call(command: string, ...args: (string | number)[]): Promise<any> };

export interface RedisDeployment {
  env: { REDIS_URL: string };
  /** A client such as a user would make. */
  client: Redis | Cluster;
  /** Those that hold data. A test takes out the ones that it breaks. */
  nodes: Set<RedisNode>;
}

async function startNode(world: World, options: RedisOptions, lines: string[], args: string[] = []) {
  const { program = programPath('redis', 'redis-server'), certificates } = options;
  const folder = temporaryFolder('redis');
  const daemon = await Daemon.start(world, folder, /Ready to accept connections|Sentinel ID is/, (port) => {
    const { ca, cert, key } = certificates ?? {};
    const files = [`tls-ca-cert-file ${ca}`, `tls-cert-file ${cert}`, `tls-key-file ${key}`];
    const listen = certificates
      ? ['port 0', `tls-port ${port}`, 'tls-cluster yes', 'tls-replication yes', ...files]
      : [`port ${port}`];
    const config = [`bind ${HOST}`, `requirepass ${PASSWORD}`, ...listen, ...lines];
    writeFileSync(join(folder.path, 'redis.conf'), config.join('\n'));
    return new Child(program, ['redis.conf', ...args], { cwd: folder.path });
  });
  const call: RedisNode['call'] = (command, ...args) => {
    const once = { protocol: 2, retryStrategy: null, enableReadyCheck: false, commandTimeout: 10_000 } as const;
    const client = new Redis(daemon.port, HOST, { ...login(options), ...once }).on('error', () => {});
    return client.call(command, ...args).finally(() => client.disconnect());
  };
  return Object.assign(daemon, { call });
}

function startStore(world: World, options: RedisOptions, lines: string[] = []): Promise<RedisNode> {
  const common = ['save ""', 'appendonly yes', `masterauth ${PASSWORD}`, 'repl-diskless-sync-delay 0'];
  return startNode(world, options, [...common, ...lines]);
}

function login({ certificates }: RedisOptions) {
  return { password: PASSWORD, tls: certificates?.tls };
}

function addresses(nodes: RedisNode[]) {
  return nodes.map(({ port }) => ({ host: HOST, port }));
}

function environment({ certificates }: RedisOptions, kind: string, nodes: RedisNode[], path = '') {
  const hosts = nodes.map(({ port }) => `${HOST}:${port}`).join();
  return { REDIS_URL: `${certificates ? 'rediss' : 'redis'}${kind}://${LOGIN}${hosts}${path}`, ...certificates?.env };
}

function own<Client extends Redis | Cluster>(world: World, client: Client): Client {
  world.onClose(() => client.disconnect());
  client.on('error', () => {});
  return client;
}

async function untilInStep(replica: RedisNode) {
  await until(async () => (await replica.call('INFO', 'replication')).includes('master_link_status:up'));
}

export async function isPrimary(node: RedisNode) {
  return (await node.call('ROLE'))[0] === 'master';
}

export async function startRedis(world: World, options: RedisOptions = {}): Promise<RedisDeployment> {
  const node = await startStore(world, options);
  const client = own(world, new Redis(node.port, HOST, login(options)));
  return { env: environment(options, '', [node]), client, nodes: new Set([node]) };
}

/** Three primaries, and a replica for each unless that is turned off. */
export async function startCluster(
  world: World,
  { replicas = true, ...options }: RedisOptions & { replicas?: boolean } = {},
) {
  const nodes = await Promise.all(
    Array.from({ length: replicas ? 6 : 3 }, async () => {
      const bus = await freePort();
      const lines = ['cluster-enabled yes', `cluster-port ${bus}`, `cluster-node-timeout ${DOWN_AFTER_MS}`];
      return Object.assign(await startStore(world, options, lines), { bus });
    }),
  );
  const primaries = nodes.slice(0, 3);
  for (const [n, node] of primaries.entries()) {
    await node.call('CLUSTER', 'SET-CONFIG-EPOCH', n + 1);
    await node.call('CLUSTER', 'ADDSLOTSRANGE', Math.ceil((n * SLOTS) / 3), Math.ceil(((n + 1) * SLOTS) / 3) - 1);
  }
  for (const [n, node] of nodes.entries()) {
    for (const other of nodes.slice(0, n)) await node.call('CLUSTER', 'MEET', HOST, other.port, other.bus);
  }
  for (const [n, replica] of nodes.slice(3).entries()) {
    const id = await primaries[n].call('CLUSTER', 'MYID');
    await until(() => replica.call('CLUSTER', 'REPLICATE', id));
    await untilInStep(replica);
  }
  for (const node of nodes) {
    await until(async () => (await node.call('CLUSTER', 'INFO')).includes('cluster_state:ok'));
    // A primary votes only for a replica that it knows as one.
    await until(async () => (await node.call('CLUSTER', 'NODES')).split('slave').length === nodes.length - 2);
  }
  return {
    env: environment(options, '+cluster', primaries),
    client: own(world, new Cluster(addresses(primaries), { redisOptions: login(options), slotsRefreshInterval: 1000 })),
    nodes: new Set<RedisNode>(nodes),
  };
}

/** A primary, a replica and three sentinels. */
export async function startSentinels(world: World, options: RedisOptions = {}) {
  const primary = await startStore(world, options);
  const replica = await startStore(world, options, [`replicaof ${HOST} ${primary.port}`]);
  await untilInStep(replica);
  const watch = [
    `sentinel monitor main ${HOST} ${primary.port} 2`,
    `sentinel auth-pass main ${PASSWORD}`,
    `sentinel down-after-milliseconds main ${DOWN_AFTER_MS}`,
    'sentinel failover-timeout main 5000',
  ];
  const sentinels = await Promise.all([1, 2, 3].map(() => startNode(world, options, watch, ['--sentinel'])));
  for (const sentinel of sentinels) {
    await until(async () => (await sentinel.call('SENTINEL', 'SENTINELS', 'main')).length === 2);
    await until(async () => (await sentinel.call('SENTINEL', 'REPLICAS', 'main')).length === 1);
  }
  const { tls } = login(options);
  const group = { name: 'main', sentinels: addresses(sentinels), sentinelPassword: PASSWORD, failoverDetector: true };
  return {
    env: environment(options, '+sentinel', sentinels, `/main?sentinelPassword=${encodeURIComponent(PASSWORD)}`),
    client: own(world, new Redis({ ...group, ...login(options), sentinelTLS: tls, enableTLSForSentinelMode: true })),
    nodes: new Set<RedisNode>([primary, replica]),
    primary,
    replica,
    sentinels,
  };
}
