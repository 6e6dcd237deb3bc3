import { Child } from './child.js';
import { ROOT, V8_FLAGS } from './programs.js';

/**
 * A `database` for `world.connect`: PGlite, in a copy of an empty data folder that the run makes once. A PGlite that has
 * to run `initdb`, as one in memory does, takes six times as long to open.
 */
export const EMBEDDED = {};

const INITIALISE = `
  import { connect, defineApp } from 'onceward';
  const once = await connect(defineApp({ name: 'empty' }), { database: { dataDir: process.argv[1] } });
  await once.close();`;

/** Makes an empty data folder, with nothing migrated. It uses another process, since PGlite would block this one. */
export async function initialiseEmbedded(dataDir: string): Promise<void> {
  const args = ['--input-type=module', '-e', INITIALISE, dataDir];
  const child = new Child(process.execPath, args, { cwd: ROOT, env: V8_FLAGS });
  const exit = await child.exited({ timeoutMs: 80_000 }).finally(() => child.kill());
  if (exit !== 0) throw new Error(child.describe());
}
