import { Child } from './child.js';
import { openPool } from './postgres.js';
import { ROOT, V8_FLAGS } from './programs.js';

// Migrating takes more CPU than most tests do. So each database of the shared server begins with a migrated schema
// under another name, and is as empty to Onceward as any other until a test asks for that schema.
const PREPARED = 'onceward_prepared';

const MIGRATE = `
  import { connect, defineApp } from 'onceward';
  const once = await connect(defineApp({ name: 'empty' }), { database: process.argv[1] });
  await once.migrate();
  await once.close();`;

/** Puts the schema into the template from which the server copies each new database. */
export async function prepareSchema(serverUrl: string): Promise<void> {
  const url = new URL('template1', serverUrl).href;
  const child = new Child(process.execPath, ['--input-type=module', '-e', MIGRATE, url], { cwd: ROOT, env: V8_FLAGS });
  const exit = await child.exited({ timeoutMs: 80_000 }).finally(() => child.kill());
  if (exit !== 0) throw new Error(child.describe());
  const pool = openPool(url);
  await pool.query(`alter schema onceward rename to ${PREPARED}`).finally(() => pool.end());
}

/** Gives that schema its name, unless the database lacks it or has been migrated in another way. */
export const ADOPT_SCHEMA = `do $$ begin
  if to_regnamespace('${PREPARED}') is null or to_regnamespace('onceward') is not null then return; end if;
  alter schema ${PREPARED} rename to onceward;
  update onceward.installation set id = default, watch_secret = default;
end $$`;
