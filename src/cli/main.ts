#!/usr/bin/env node
import { Command } from 'commander';
import { OncewardError, SetupError } from '../request/errors.js';
import { describeError, stackFrames } from '../request/log.js';
import { init } from './init.js';
import { exitFor } from './operator/exit.js';
import { addOperatorCommands } from './operator/program.js';
import { version } from './package.js';
import { escapeControls, print } from './terminal.js';

const APP = 'a TypeScript or JavaScript module whose default export is the app';
const SETTINGS = `
Settings, from the environment:
  DATABASE_URL         Postgres. Only dev runs without it, on PGlite
  ONCEWARD_DATA_DIR    where PGlite keeps its data (default: .onceward)
  ONCEWARD_POOL_SIZE   the most Postgres connections of this process
  ONCEWARD_PIPELINE    false for a pooler that cannot take pipelined statements
  ONCEWARD_PREPARE     true to prepare the SQL of commands by name
  ONCEWARD_MAX_TOKENS  the most unused tokens of one scope
  REDIS_URL            Redis, for the queue, locks and cache (default: none)
  REDIS_SSL_CA_FILE    for rediss:// with a private authority; also _CERT_FILE, _KEY_FILE
  KAFKA_BROKERS        host:port,host:port (default: none)
  KAFKA_SSL            true for TLS; also KAFKA_SSL_CA_FILE, _CERT_FILE, _KEY_FILE
  KAFKA_SASL_USERNAME  with KAFKA_SASL_PASSWORD and KAFKA_SASL_MECHANISM
  KAFKA_GROUP_ID       the workers' group (default: the queue's name)
  KAFKA_PARTITIONS     for a topic that is created (default: 12)
  ONCEWARD_TRANSPORT   bullmq or kafka (default: bullmq with Redis, else kafka)
  ONCEWARD_QUEUE       the queue's or topic's name (default: onceward-<app>)
  HOST, PORT           where to listen (default: 127.0.0.1, 3000)
  ONCEWARD_API_KEYS    scope:key,scope:key (default: none, so loopback only)
  ONCEWARD_ADMIN_PORT  dashboard, metrics, health (default: off; PORT + 1 in dev)
  ONCEWARD_ADMIN_KEYS  name:key,name:key (default: none, so loopback only)
  ONCEWARD_LEASE_MS    how long a silent worker keeps its work (default: 15000)
  ONCEWARD_MAX_IN_FLIGHT  the API answers 503 past this many requests (default: 2048)
  ONCEWARD_MAX_STREAMS   the most event streams that the API holds open
  ONCEWARD_CORS_ORIGINS  origins whose pages may read and follow requests
  ONCEWARD_DRAIN_MS    how long SIGTERM waits for running work (default: 10000)
  LOG_FORMAT           json or text (default: json; text in dev)
  LOG_LEVEL            debug, info, warn, error or silent (default: info)

Operating commands use a dev in this folder, unless they are given:
  ONCEWARD_ADMIN_URL   an admin port, as with --url
  ONCEWARD_ADMIN_KEY   one of its keys
  ONCEWARD_APP         the app's module, as with --app; needs DATABASE_URL

Exit codes: 0 done, 1 could not run, 2 refused or unhealthy, 3 not found;
for a request's status, 4 rejected or cancelled, 5 under way, 6 parked.`;

// The commands are loaded on demand, so that --help needs neither the database drivers nor their start-up time.
const commands = (): Promise<typeof import('./commands.js')> => import('./commands.js');

const program = new Command('onceward')
  .description('Makes a queued command take effect once, and tells you what became of it.')
  .version(version)
  .showHelpAfterError('Run onceward --help for the commands and settings.')
  .addHelpText('afterAll', SETTINGS)
  .commandsGroup('Running:');
program
  .command('init')
  .description('write a small app with a test; overwrites nothing')
  .argument('[FOLDER]', 'where to write it', '.')
  .action(async (folder: string) => print(await init(folder)));
program
  .command('dev')
  .description('migrate, then run the API and a worker in one process')
  .argument('[APP]', `${APP} (default: the orders example, in a checkout of Onceward)`)
  .action(async (path?: string) => (await commands()).dev(path));
program
  .command('serve')
  .description('run the HTTP API')
  .argument('<APP>', APP)
  .action(async (path: string) => (await commands()).serve(path));
program
  .command('work')
  .description('run a worker')
  .argument('<APP>', APP)
  .action(async (path: string) => (await commands()).work(path));
program
  .command('migrate')
  .description("bring Onceward's schema and the app's own up to date")
  .argument('<APP>', APP)
  .option('--distribute', 'spread the tables that grow over a Citus cluster')
  .action(async (path: string, options: { distribute?: true }) => (await commands()).migrate(path, options));
addOperatorCommands(program);

function explain(error: unknown): string {
  if (error instanceof SetupError) return escapeControls(error.message.replace(/\s*\n\s*/g, ' '));
  if (error instanceof OncewardError) {
    return escapeControls(
      `${error.quarantined ? 'Its message is in quarantine. ' : ''}${error.code}: ${error.message}`,
    );
  }
  return `${escapeControls(describeError(error))}\n${stackFrames(error) ?? ''}`.trim();
}

// The app's module may hold timers or connections of its own, so the process is ended outright.
try {
  await program.parseAsync();
  process.exit();
} catch (error) {
  process.stderr.write(`onceward: ${explain(error)}\n`, () => process.exit(exitFor(error)));
}
