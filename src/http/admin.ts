import type { Health, Server } from '../app/once.js';
import type { Logger } from '../request/log.js';
import { healthRoutes } from './health.js';
import { createHttp, listen } from './listener.js';

export interface AdminOptions {
  host: string;
  port: number;
  health(): Promise<Health>;
  logger: Logger;
}

/** The operators' port, which is how a worker is probed. */
export async function serveAdmin({ host, port, health, logger }: AdminOptions): Promise<Server> {
  const http = createHttp(logger);
  healthRoutes(http, health, 'operator');
  const server = await listen(http, { host, port, portSetting: 'ONCEWARD_ADMIN_PORT' }, 0);
  logger.info({ url: server.url }, 'admin listening');
  return server;
}
