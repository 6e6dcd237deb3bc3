import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';

const DELAY_MS = 1;

/** A loopback proxy that holds what clients send. As on a real network, chunks do not wait for each other's delay. */
export async function openSlowLink(targetUrl: string): Promise<{ url: string; close(): void }> {
  const target = new URL(targetUrl);
  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: target.hostname, port: Number(target.port), noDelay: true });
    client.on('data', (chunk) => setTimeout(() => server.write(chunk), DELAY_MS));
    client.on('close', () => setTimeout(() => server.end(), DELAY_MS));
    client.on('error', () => server.destroy());
    server.on('error', () => client.destroy()).pipe(client);
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const url = new URL(target);
  url.port = String((listener.address() as AddressInfo).port);
  return { url: url.href, close: () => void listener.close() };
}
