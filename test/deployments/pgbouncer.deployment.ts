import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child } from '../support/child.js';
import { expect, test } from '../support/index.js';
import { temporaryFolder } from '../support/leftovers.js';
import { UNPRIVILEGED } from '../support/programs.js';
import { Daemon } from './rig/daemon.js';
import { startPostgres } from './rig/postgres.js';
import { startRedis } from './rig/redis.js';
import { debianDaemon, versionOf } from './rig/tools.js';
import { runWorkload } from './rig/workload.js';

// Far fewer server connections than clients, taken in turn, so that nothing can lean on a session.
const settings = (port: number, serverPort: number) => `
[databases]
postgres = host=127.0.0.1 port=${serverPort} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 5
server_round_robin = 1
`;

test.for(['with Redis', 'without Redis'])('PgBouncer in transaction mode, %s', async (mode, { world }) => {
  const { program, env } = debianDaemon('pgbouncer');
  const postgres = await startPostgres(world);
  const folder = temporaryFolder('pgbouncer', UNPRIVILEGED);
  const bouncer = await Daemon.start(world, folder, /process up/, (port) => {
    writeFileSync(join(folder.path, 'pgbouncer.ini'), settings(port, postgres.port));
    return new Child(program, ['pgbouncer.ini'], { ...UNPRIVILEGED, cwd: folder.path, env });
  });
  const redis = mode === 'with Redis' ? await startRedis(world) : null;
  const fault = async ({ workers }) => {
    for (const worker of workers) await worker.waitForLine(/behind a pooler/);
    expect(await postgres.sql('select from onceward.holders')).toEqual([]);
    await bouncer.crash();
    await bouncer.start();
  };
  await runWorkload(world, { databaseUrl: `postgres://postgres@127.0.0.1:${bouncer.port}/postgres`, redis, fault });
  console.log(`through ${versionOf(program, env)}`);
});
