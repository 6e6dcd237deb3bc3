import { resolve } from 'node:path';
import type { Health, MigrateOptions, Once, Server, Worker } from '../define/once.js';
import { isKeyless } from '../http/callers.js';
import { SetupError } from '../request/errors.js';
import { describeError, type Logger } from '../request/log.js';
import { connect } from '../runtime/connect.js';
import { settings } from '../runtime/settings.js';
import { devBanner } from './dev-banner.js';
import { writeDevInfo } from './dev-info.js';
import { loadApp } from './load-app.js';
import { createLogger } from './logger.js';
import { bundledApp } from './package.js';
import { stopSignal } from './shutdown.js';

function databaseUrl(): string {
  const url = settings.databaseUrl();
  if (url) return url;
  throw new SetupError('Set DATABASE_URL, as in postgres://user:password@host:5432/name. Only "dev" runs without it.');
}

export async function migrate(path: string, options: MigrateOptions): Promise<void> {
  const logger = await createLogger('json');
  const app = await loadApp(path);
  const once = await connect(app, { database: databaseUrl(), redis: null, kafka: null, transport: null, logger });
  try {
    await once.migrate(options);
    logger.info({ app: app.name }, 'migrated');
  } finally {
    await once.close();
  }
}

export async function serve(path: string): Promise<void> {
  return run(path, await createLogger('json'), { api: true, adminPort: settings.adminPort() });
}

export async function work(path: string): Promise<void> {
  return run(path, await createLogger('json'), { worker: true, adminPort: settings.adminPort() });
}

export async function dev(path: string = bundledApp()): Promise<void> {
  const port = settings.port();
  const adminPort = settings.adminPort() ?? (port === 0 ? 0 : (port + 1) % 65_536);
  return run(path, await createLogger('text'), { dev: true, api: true, worker: true, adminPort });
}

interface Roles {
  dev?: true;
  api?: true;
  worker?: true;
  adminPort: number | undefined;
}

/** Starts the parts of one process, and stops them at a signal or when one fails to start. */
async function run(path: string, logger: Logger, roles: Roles): Promise<void> {
  // The settings are read first, so that a wrong one is reported before anything slow begins.
  const drainMs = settings.drainMs();
  const host = settings.host();
  const keys = settings.adminKeys();
  const api = roles.api && { host, port: settings.port(), apiKeys: settings.apiKeys() };
  const stopped = stopSignal(drainMs, logger);
  const app = await loadApp(path);
  const embedded = roles.dev && !settings.databaseUrl();
  if (embedded) logger.info({ data_dir: settings.dataDir() }, 'DATABASE_URL is not set, so starting PGlite');
  const once = await connect(app, { database: embedded ? { dataDir: settings.dataDir() } : databaseUrl(), logger });

  let server: Server | undefined;
  let admin: Server | undefined;
  let worker: Worker | undefined;
  const health = async (): Promise<Health> => {
    if (!roles.worker) return once.health();
    return worker?.health() ?? { ready: false, problems: ['The worker is starting.'] };
  };
  try {
    if (roles.dev) await once.migrate();
    else if (api) await requireReady(once);
    // Ports come before the worker, so that a process that cannot have them takes no work.
    if (api) server = await once.serve(api);
    if (roles.adminPort !== undefined) {
      const { serveAdmin } = await import('../http/admin/server.js');
      admin = await serveAdmin(app, once, { host, port: roles.adminPort, keys, health, logger });
    }
    if (roles.dev && admin) {
      await writeDevInfo({ app: resolve(path), name: app.name, adminUrl: admin.url }).catch((error: unknown) =>
        logger.warn({ error: describeError(error) }, 'cannot write to ONCEWARD_DATA_DIR; operator commands need --url'),
      );
    }
    if (roles.worker) worker = await once.work({ drainMs });
    if (roles.dev && api && server && admin) {
      process.stdout.write(devBanner(app, server.url, admin.url, !isKeyless(app, api.apiKeys)));
    }
    await stopped;
  } finally {
    const report = (error: unknown): void => logger.warn({ error: describeError(error) }, 'did not close cleanly');
    // The server and the worker stop side by side, so that both drains share one deadline.
    await Promise.all([server?.close().catch(report), worker?.stop().catch(report)]);
    await admin?.close().catch(report);
    await once.close().catch(report);
  }
  logger.info({}, 'stopped');
}

async function requireReady(once: Once): Promise<void> {
  const { ready, problems } = await once.health();
  if (!ready) throw new SetupError(problems.join(' '));
}
