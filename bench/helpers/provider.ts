// A provider behind HTTP that takes its time.
import { setTimeout as sleep } from 'node:timers/promises';
import Fastify from 'fastify';
import { Provider } from '../debit/provider.js';

const provider = new Provider();
let inFlight = 0;
let peak = 0;

export function serve(callMs: number): Promise<string> {
  return Fastify()
    .post('/charges', async ({ headers }) => {
      peak = Math.max(peak, ++inFlight);
      await sleep(callMs);
      inFlight--;
      return provider.charge(String(headers['idempotency-key']));
    })
    .listen({ host: '127.0.0.1', port: 0, backlog: 4096 });
}

export function tally(): { peak: number; charges: number } {
  return { peak, charges: provider.check() };
}
