import { once } from 'node:events';
import { realpathSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream';
import { Child } from '../../support/child.js';
import { type Folder, temporaryFolder } from '../../support/leftovers.js';
import { openPool } from '../../support/postgres.js';
import { programPath, UNPRIVILEGED } from '../../support/programs.js';
import type { World } from '../../support/world.js';
import { Daemon } from './daemon.js';

export interface PostgresOptions {
  /** The folder of its programs. */
  bin?: string;
  settings?: Record<string, string>;
  /** The only line of pg_hba.conf. */
  access?: string;
}

export type PostgresNode = Awaited<ReturnType<typeof serve>>;

const urlOf = (port: number) => `postgres://postgres@127.0.0.1:${port}/postgres`;

function run(folder: Folder, { bin }: PostgresOptions, program: string, args: string[]): Child {
  const path = join(bin ?? dirname(realpathSync(programPath('postgres', 'postgres'))), program);
  return new Child(path, ['-D', 'data', ...args], {
    ...UNPRIVILEGED,
    cwd: folder.path,
    env: { LC_ALL: 'C' },
    killSignal: 'SIGQUIT',
  });
}

async function serve(world: World, options: PostgresOptions, maker: string, args: string[]) {
  const folder = temporaryFolder('postgres', UNPRIVILEGED);
  const making = run(folder, options, maker, ['-U', 'postgres', '--no-sync', ...args]);
  if ((await making.exited({ timeoutMs: 60_000 })) !== 0) throw new Error(making.describe());
  if (options.access) writeFileSync(join(folder.path, 'data/pg_hba.conf'), options.access);
  const daemon = await Daemon.start(world, folder, /ready to accept (read.only )?connections/, (port) => {
    const settings = { port, listen_addresses: '127.0.0.1', unix_socket_directories: '', ...options.settings };
    return run(
      folder,
      options,
      'postgres',
      Object.entries(settings).flatMap(([name, value]) => ['-c', `${name}=${value}`]),
    );
  });
  const url = urlOf(daemon.port);
  const sql = async (text: string) => {
    const pool = openPool(url);
    return (await pool.query(text).finally(() => pool.end())).rows;
  };
  return Object.assign(daemon, { url, sql });
}

export function startPostgres(world: World, options: PostgresOptions = {}) {
  return serve(world, options, 'initdb', ['-A', 'trust', '-E', 'UTF8', '--no-locale']);
}

/** A streaming copy of the primary as it is now. */
export function startStandby(world: World, primary: PostgresNode, options: PostgresOptions = {}) {
  return serve(world, options, 'pg_basebackup', ['-h', '127.0.0.1', '-p', String(primary.port), '-R', '-c', 'fast']);
}

/** One address that can be moved to another server, as a DNS name or a load balancer is in a failover. */
export async function startAddress(world: World, first: PostgresNode) {
  let target = first;
  const listener = createServer({ noDelay: true }, (client) => {
    pipeline(client, connect({ host: '127.0.0.1', port: target.port, noDelay: true }), client, () => {});
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  world.onClose(() => void listener.close());
  return {
    url: urlOf((listener.address() as AddressInfo).port),
    moveTo(next: PostgresNode) {
      target = next;
    },
  };
}
