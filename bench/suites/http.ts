import { Books, ROUND_SECONDS } from '../debit/books.js';
import { callsOf } from '../debit/over-http.js';
import { type Debit, debitsFrom } from '../debit/workload.js';
import { startHelper } from '../harness/helper.js';
import { HttpClient } from '../harness/http-client.js';
import { rateOf, SUBMITTERS, sendAll } from '../harness/pace.js';
import type { Figures, Stage, Suite } from '../harness/suite.js';

const [POSTS, LOOKUPS, CACHED] = ['POSTs/s', 'Look-ups/s', 'Repeated look-ups/s'];

async function onceward(stage: Stage): Promise<Figures> {
  const books = await Books.open(stage);
  const server = startHelper('onceward');
  await server.call('connect', stage);
  await server.call('work');
  const client = new HttpClient(await server.call('serve'));
  const { post, lookUp } = callsOf(client);
  const size = await books.warmUp(post);
  const early = books.issue(Math.ceil(size / 8));
  await books.time(post, early);
  await sendAll([...early, ...early], lookUp);

  const debits = books.issue(size);
  const figures = {
    [POSTS]: await books.time(post, debits, debits),
    [LOOKUPS]: await rateOf(debits, lookUp),
    [CACHED]: await rateOf(debits, lookUp),
  };
  client.close();
  await server.call('close');
  await Promise.all([server.end(), books.close()]);
  return figures;
}

async function bare({ scale }: Stage): Promise<Figures> {
  const server = startHelper('bare-fastify');
  const client = new HttpClient(await server.call('serve'));
  const { post, lookUp } = callsOf(client);
  const debits = (count: number): Debit[] => debitsFrom(0, Math.ceil(count * scale) + SUBMITTERS, 'uniform');
  const measure = async (call: (debit: Debit) => Promise<void>): Promise<number> => {
    await sendAll(debits(10_000), call);
    return rateOf(debits(((await rateOf(debits(10_000), call)) * ROUND_SECONDS) / 1.5), call);
  };
  const figures = { [POSTS]: await measure(post), [LOOKUPS]: await measure(lookUp) };
  client.close();
  await server.end();
  return figures;
}

export const http: Suite = {
  name: 'http',
  contestants: { onceward: { run: onceward }, 'bare-fastify': { run: bare } },
  targets: [
    { of: ['onceward', POSTS], over: ['bare-fastify', POSTS], atLeast: 0.25 },
    { of: ['onceward', LOOKUPS], over: ['bare-fastify', LOOKUPS], atLeast: 0.5 },
    { of: ['onceward', CACHED], over: ['bare-fastify', LOOKUPS] },
  ],
};
