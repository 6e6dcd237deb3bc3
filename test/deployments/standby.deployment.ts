import { test, untilEqual } from '../support/index.js';
import { startAddress, startPostgres, startStandby } from './rig/postgres.js';
import { startRedis } from './rig/redis.js';
import { runWorkload } from './rig/workload.js';

test('a synchronous standby is promoted after its primary crashes', async ({ world }) => {
  const primary = await startPostgres(world, { settings: { synchronous_standby_names: '*' } });
  const [standby, address, redis] = await Promise.all([
    startStandby(world, primary),
    startAddress(world, primary),
    startRedis(world),
  ]);
  await untilEqual(() => primary.sql('select sync_state from pg_stat_replication'), [{ sync_state: 'sync' }]);
  const fault = async () => {
    await primary.crash();
    // The address moves first, so that clients also meet a server that is still read-only.
    address.moveTo(standby);
    await standby.process.waitForLine(/read-only transaction|during recovery/);
    await standby.sql('select pg_promote()');
  };
  await runWorkload(world, { databaseUrl: address.url, redis, fault });
});
