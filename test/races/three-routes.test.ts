import { Agent, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { expect, test, untilEqual } from '../support/index.js';
import { envelope, openStage, range } from './stage.js';

const IDS = 10_000;
const SENDERS = 128;
const slowly = { timeoutMs: 120_000 };

// Both kinds meet on every wallet.
const requests = range(IDS).map((n) => ({
  requestId: `r${n}`,
  command: n % 7 === 0 ? 'handler' : 'transition',
  input: { wallet: `w${n % 100}` },
}));
type Request = (typeof requests)[number];

function post(url: string, agent: Agent, { requestId, command, input }: Request) {
  return new Promise<{ result: unknown }>((resolve, reject) => {
    const options = { method: 'POST', agent, headers: { 'idempotency-key': requestId } };
    request(`${url}/v1/commands/${command}`, options, (response) => {
      if (response.statusCode === 200 || response.statusCode === 202) resolve(json(response) as never);
      else reject(new Error(`${requestId} got ${response.statusCode}`));
    })
      .on('error', reject)
      .end(JSON.stringify(input));
  });
}

async function inParallel<Item>(items: Item[], work: (item: Item, index: number) => Promise<unknown>) {
  const shared = items.entries();
  await Promise.all(
    range(SENDERS).map(async () => {
      for (const [index, item] of shared) await work(item, index);
    }),
  );
}

test.for(['nothing fails', 'a worker is killed and Redis is flushed midway'])(
  '10,000 ids, each sent by three routes to two workers, take effect once when %s',
  { timeout: 300_000 },
  async (fault, { world }) => {
    const { once, spawn } = await openStage(world, { leaseMs: 4000 });
    const [api, victim, survivor] = await Promise.all([spawn({}, 'serve'), spawn(), spawn()]);
    const { url } = api;
    const producer = world.producer('races');
    const agent = new Agent({ keepAlive: true });
    world.onClose(() => agent.destroy());

    const routes = [
      (sent: Request) => post(url, agent, sent),
      ({ command, input, requestId }: Request) => once.submit(command, input, { requestId }),
      ({ command, input, requestId }: Request) => producer.send(envelope(requestId, command, input)),
    ];
    // Half of the ids have their copies close together, so that they race; the others have them anywhere.
    const sends = requests
      .flatMap((sent, n) =>
        routes.map((route) => ({ sent, route, at: n % 2 ? n + Math.random() * 20 : Math.random() * IDS })),
      )
      .sort((a, b) => a.at - b.at);
    const answers: [string, unknown][] = [];
    let effectsAtFault = 0;
    await inParallel(sends, async ({ sent, route }, index) => {
      if (fault !== 'nothing fails' && index === sends.length / 2) {
        await Promise.all([victim.kill(), world.redis.flush()]);
        effectsAtFault = await world.count('effects');
      }
      const answer = await route(sent);
      if (answer?.result) answers.push([sent.requestId, answer.result]);
    });
    await untilEqual(() => producer.unfinished(), 0, slowly);
    await untilEqual(() => world.count('onceward.pending'), 0, slowly);

    const effects = await world.sql('select * from effects');
    const first = new Map(effects.map((row) => [row.request_id, { balance: row.balance }]));
    expect([effects.length, first.size]).toEqual([IDS, IDS]);
    expect(new Set(effects.map((row) => row.pid))).toEqual(new Set([victim.pid, survivor.pid]));
    expect(await world.count('wallets where balance = 100')).toBe(100);
    expect(await world.count('onceward.quarantine')).toBe(0);
    if (fault !== 'nothing fails') expect(effectsAtFault).toSatisfy((count) => count > 0 && count < IDS);

    await inParallel(requests, async ({ command, input, requestId }) => {
      answers.push([requestId, (await once.lookup(requestId))?.result]);
      const replay = await once.submit(command, input, { requestId });
      answers.push([requestId, replay.replayed && replay.result]);
    });
    expect(answers.length).toBeGreaterThan(2 * IDS);
    expect(answers.filter(([id, result]) => JSON.stringify(result) !== JSON.stringify(first.get(id)))).toEqual([]);
    expect(await world.count('effects')).toBe(IDS);
  },
);
