import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Bundle } from './bundle.js';
import { initialiseEmbedded } from './embedded.js';
import { Broker, type BrokerAddresses } from './kafka/broker.js';
import { temporaryFolder } from './leftovers.js';
import { Postgres } from './postgres.js';
import { prepareSchema } from './template.js';

// Nearly every connection would otherwise load this library for itself.
const SHARED_SETTINGS = { shared_preload_libraries: 'plpgsql' };

/** What the tests of one run share. */
export interface Shared {
  postgresUrl(): Promise<string>;
  brokerAddresses(): Promise<BrokerAddresses>;
  /** An empty data folder of PGlite's, to copy. */
  embeddedFolder(): Promise<string>;
  /** Takes the absolute path of an app's module. */
  bundle(app: string): Promise<Bundle>;
}

/**
 * Makes each shared thing when a test first asks for it, so that a run pays only for what it uses. Tests run in other
 * processes, so they ask over HTTP.
 */
export async function offerShared(): Promise<{ url: string; close(): Promise<void> }> {
  const endings: (() => Promise<void>)[] = [];
  const own = <Owned extends { close(): Promise<void> }>(owned: Owned): Owned => {
    endings.push(() => owned.close());
    return owned;
  };
  const makers: Shared = {
    async postgresUrl() {
      const { url } = own(await Postgres.start({ settings: SHARED_SETTINGS }));
      await prepareSchema(url);
      return url;
    },
    brokerAddresses: async () => own(await Broker.start()).addresses,
    async embeddedFolder() {
      const folder = temporaryFolder('embedded');
      endings.push(folder.remove);
      await initialiseEmbedded(folder.path);
      return folder.path;
    },
    async bundle(app) {
      const { bundleCli } = await import('./bundle.js');
      const folder = temporaryFolder('bundle');
      endings.push(folder.remove);
      return bundleCli(app, folder.path);
    },
  };

  const made = new Map<string, Promise<unknown>>();
  const server = createServer(({ url = '' }, response) => {
    const [, name, argument = ''] = url.split('/');
    const make = async (): Promise<unknown> => makers[name as keyof Shared](decodeURIComponent(argument));
    const making = made.get(url) ?? make();
    made.set(url, making);
    // A test that blocks its process for seconds would otherwise reuse a connection that has timed out here.
    response.setHeader('connection', 'close');
    making.then(
      (value) => response.end(JSON.stringify(value)),
      (error) => response.writeHead(500).end(String(error)),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async close() {
      server.close().closeAllConnections();
      await Promise.allSettled(made.values());
      await Promise.all(endings.map((ending) => ending()));
    },
  };
}

/** A test's side of `offerShared`. */
export function sharedAt(url: string): Shared {
  async function ask<Value>(name: keyof Shared, argument = ''): Promise<Value> {
    const response = await fetch(`${url}/${name}/${encodeURIComponent(argument)}`);
    if (!response.ok) throw new Error(await response.text());
    return (await response.json()) as Value;
  }
  return {
    postgresUrl: () => ask('postgresUrl'),
    brokerAddresses: () => ask('brokerAddresses'),
    embeddedFolder: () => ask('embeddedFolder'),
    bundle: (app) => ask('bundle', app),
  };
}
