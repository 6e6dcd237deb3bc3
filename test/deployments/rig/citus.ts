import { existsSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { World } from '../../support/index.js';
import { programPath } from '../../support/programs.js';
import { startPostgres } from './postgres.js';

/** Why the tests of Citus cannot run, if it is not installed into the Postgres that the tests use. */
export function lackingCitus() {
  const prefix = dirname(dirname(realpathSync(programPath('postgres', 'postgres'))));
  const found = ['lib', 'lib/postgresql'].some((folder) => existsSync(join(prefix, folder, 'citus.so')));
  return found ? undefined : `Citus is not installed in ${prefix}, so its tests were SKIPPED.`;
}

const SETTINGS = {
  shared_preload_libraries: 'citus',
  max_connections: '300',
  'citus.enable_statistics_collection': 'off',
  'citus.local_hostname': '127.0.0.1',
  'citus.shard_count': '12',
  'citus.recover_2pc_interval': '1s',
};

/** A coordinator and two nodes. `settings` are the coordinator's. */
export async function startCitus(world: World, settings = {}) {
  const start = async (more = {}) => {
    const server = await startPostgres(world, { settings: { ...SETTINGS, ...more } });
    await server.sql('create extension citus');
    return server;
  };
  const coordinator = await start(settings);
  await coordinator.sql(`select citus_set_coordinator_host('127.0.0.1', ${coordinator.port})`);
  const nodes = [];
  const addNode = async () => {
    const node = await start();
    await coordinator.sql(`select citus_add_node('127.0.0.1', ${node.port})`);
    nodes.push(node);
  };
  await addNode();
  await addNode();

  /** What each node holds of a table. */
  const spreadOf = (table: string) =>
    coordinator.sql(`
      select sum(split_part(result, ' ', 1)::int)::int as rows, sum(split_part(result, ' ', 2)::int)::int as bytes
      from run_command_on_placements('${table}', $$select count(*) || ' ' || max(pg_total_relation_size(tableoid)) from %s$$)
      where result <> '' group by nodeport order by nodeport`);
  return { coordinator, nodes, addNode, spreadOf };
}
