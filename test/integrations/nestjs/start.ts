import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';

export const PLATFORMS = ['express', 'fastify'];
export const EFFECTS = 'create table effects (what text)';
const quiet = { debug() {}, info() {}, warn() {}, error() {} };

export function optionsFor(world, more = {}) {
  const connect = { database: world.databaseUrl, redis: null, logger: quiet };
  return { app: { name: 'shop' }, connect, migrate: true, ...more };
}

/** Starts an application that has no HTTP server. */
export async function startContext(world, metadata) {
  const nest = await Test.createTestingModule(metadata).compile();
  nest.useLogger(false);
  world.onClose(() => nest.close());
  return nest.init();
}

export async function listen(world, platform, metadata, configure = (_nest) => {}) {
  const compiled = await Test.createTestingModule(metadata).compile();
  const options = { logger: false, forceCloseConnections: true };
  const nest =
    platform === 'fastify'
      ? compiled.createNestApplication(new FastifyAdapter({ forceCloseConnections: true }), options)
      : compiled.createNestApplication(options);
  world.onClose(() => nest.close());
  await configure(nest);
  await nest.listen(0, '127.0.0.1');
  return { nest, post: poster(await nest.getUrl()) };
}

export function poster(url) {
  return async (path, key, body = {}, { user = 'ann', signal = AbortSignal.timeout(20_000) } = {}) => {
    const response = await fetch(url + path, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'x-user': user, ...(key && { 'idempotency-key': key }) },
      body: JSON.stringify(body),
      redirect: 'manual',
      signal,
    });
    const { status, headers } = response;
    return { status, text: await response.text(), headers: Object.fromEntries(headers) };
  };
}
