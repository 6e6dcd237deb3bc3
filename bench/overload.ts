// The API at twice its rate and with Postgres stalled, and one command's latency behind another's backlog.
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { Agent, request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, defineApp, defineCommand } from 'onceward';
import { z } from 'zod';
import { Cli } from '../test/support/cli.js';
import { Postgres } from '../test/support/postgres.js';
import { installMissing, ROOT } from '../test/support/programs.js';
import { FaultProxy } from '../test/support/proxy.js';
import { Redis } from '../test/support/redis.js';

const PHASE_MS = 8000;
const SOCKETS = 4096;
const SLOW_BACKLOG = 100_000;

installMissing(['postgres', 'redis']);
const [postgres, redis] = await Promise.all([Postgres.start({ durable: true }), Redis.start({ durable: true })]);
const agent = new Agent({ keepAlive: true, maxSockets: SOCKETS });

function post(url: string): Promise<number> {
  return new Promise((resolve) => {
    const options = { method: 'POST', agent, headers: { 'idempotency-key': randomUUID() } };
    request(`${url}/v1/commands/wallet.open`, options, (response) =>
      response.resume().on('end', () => resolve(response.statusCode ?? 0)),
    )
      .on('error', () => resolve(0))
      .end('{"walletId":"w"}');
  });
}

/** Offers `perSecond`, whatever comes back, with at most `most` unanswered. Returns how many a second were accepted. */
async function phase(name: string, api: Cli, perSecond: number, most: number): Promise<number> {
  const times = new Map<number, number[]>();
  const startedAt = performance.now();
  let [sent, open, peakKb, sampledAt] = [0, 0, 0, 0];
  for (let now = 0; now < PHASE_MS; now = performance.now() - startedAt) {
    for (; sent < (now * perSecond) / 1000 && open < most; sent++, open++) {
      const sentAt = performance.now();
      void post(api.url).then((status) => {
        open--;
        if (!times.has(status)) times.set(status, []);
        times.get(status)?.push(performance.now() - sentAt);
      });
    }
    if (now - sampledAt > 500) {
      sampledAt = now;
      peakKb = Math.max(peakKb, Number(execFileSync('ps', ['-o', 'rss=', '-p', String(api.pid)])));
    }
    await sleep(1);
  }
  const rate = (count: number): number => Math.round(count / (PHASE_MS / 1000));
  const answers = [...times].map(
    ([status, ms]) =>
      `${status}: ${rate(ms.length)}/s, median ${Math.round(ms.sort((a, b) => a - b)[ms.length >> 1] ?? 0)} ms`,
  );
  console.log(`| ${name} | ${rate(sent)} | ${answers.join('; ')} | ${Math.round(peakKb / 1024)} |`);
  return rate(times.get(202)?.length ?? 0);
}

async function overloadApi(): Promise<void> {
  const proxy = await FaultProxy.start(postgres.url);
  const app = join(ROOT, 'workers/orders/app.ts');
  const options = { cwd: tmpdir(), env: { DATABASE_URL: proxy.url, REDIS_URL: redis.url, PORT: '0' } };
  await new Cli(['migrate', app], options).ready();
  const api = await new Cli(['serve', app], options).ready();
  try {
    console.log("| Phase | Sent/s | Answers | The API's peak MB |\n| --- | --- | --- | --- |");
    const most = await phase('256 callers in turn', api, 1e6, 256);
    await phase('Twice that rate', api, 2 * most, SOCKETS);
    proxy.stall();
    await phase('Postgres stalled', api, most, SOCKETS);
    proxy.restore();
    await phase('Afterwards, at half', api, most / 2, SOCKETS);
  } finally {
    agent.destroy();
    await api.kill();
    await proxy.close();
  }
}

async function behindSlowBacklog(): Promise<void> {
  const slow = defineCommand({ name: 'slow', input: z.null(), handle: () => sleep(1000) });
  const quick = defineCommand({ name: 'quick', input: z.null(), handle: () => null });
  const once = await connect(defineApp({ name: 'mixed', commands: [slow, quick] }), {
    database: postgres.url,
    redis: redis.url,
  });
  await once.work();
  const unsent = Array.from({ length: SLOW_BACKLOG }).keys();
  await Promise.all(
    Array.from({ length: 256 }, async () => {
      for (const n of unsent) await once.submit(slow, null, { requestId: `${n}` });
    }),
  );
  const times: number[] = [];
  while (times.length < 20) {
    const startedAt = performance.now();
    const { final } = await once.submit(quick, null, { requestId: randomUUID(), waitMs: 60_000 });
    if (!final) throw new Error('The quick command did not finish.');
    times.push(Math.round(performance.now() - startedAt));
    await sleep(1000);
  }
  const { backlog } = await once.admin.overview();
  console.log(
    `\nBehind ${backlog.count} slow requests, once a second from the last of them, in ms: ${times.join(' ')}`,
  );
  await once.close();
}

try {
  await overloadApi();
  await behindSlowBacklog();
} finally {
  await Promise.all([postgres.close(), redis.close()]);
}
