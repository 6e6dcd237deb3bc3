import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { PaymentHistory } from './books/views.js';
import { sandboxGateway } from './gateways/sandbox.js';

const COPIES = 5;
const PAYMENT = { paymentId: 'order-1001', amount: 1999, currency: 'USD', paymentMethod: 'sandbox_hang' };

const folder = await mkdtemp(join(tmpdir(), 'onceward-demo-'));
const provider = sandboxGateway(join(folder, 'provider'));
const stop = new AbortController();
const { signal } = stop;
setTimeout(() => stop.abort(new Error('The demo took more than two minutes.')), 120_000).unref();
for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => stop.abort(new Error('Interrupted.')));
let worker: ChildProcess | undefined;

/** Starts the app on PGlite and returns its URL. It gets none of this shell's settings, so no real server or key. */
async function start(): Promise<string> {
  const child = spawn(process.execPath, ['--import', 'tsx', 'src/cli/main.ts', 'dev', 'workers/payments/app.ts'], {
    cwd: fileURLToPath(new URL('../..', import.meta.url)),
    env: {
      PORT: '0',
      LOG_FORMAT: 'json',
      ONCEWARD_LEASE_MS: '2000',
      ONCEWARD_DATA_DIR: join(folder, 'database'),
      SANDBOX_DIR: join(folder, 'provider'),
    },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  worker = child;
  for await (const line of createInterface({ input: child.stdout, signal })) {
    const url = /is ready at (\S+),/.exec(line)?.[1];
    if (!url) continue;
    child.stdout.resume();
    return url;
  }
  throw new Error('The app did not start.');
}

async function kill(): Promise<void> {
  if (worker?.kill('SIGKILL')) await once(worker, 'exit');
}

async function send(url: string, requestId: string, waitSeconds: number): Promise<void> {
  const response = await fetch(`${url}/v1/commands/payment.charge`, {
    method: 'POST',
    headers: { 'Idempotency-Key': requestId, Prefer: `wait=${waitSeconds}` },
    body: JSON.stringify(PAYMENT),
    signal,
  });
  const { status } = (await response.json()) as { status: string };
  console.log(
    `   ${requestId}: ${response.status} ${status}${response.headers.has('idempotent-replayed') ? ', a replay' : ''}`,
  );
}

async function compare(url: string): Promise<{ payment: PaymentHistory; charges: number }> {
  const payment = (await (await fetch(`${url}/payments/${PAYMENT.paymentId}`, { signal })).json()) as PaymentHistory;
  const charges = (await provider.bookings()).length;
  console.log(`   The app:      ${payment.status}, ${payment.captured} of ${payment.amount} cents captured`);
  console.log(`   The provider: ${charges} ${charges === 1 ? 'charge' : 'charges'}`);
  return { payment, charges };
}

try {
  console.log('1. Start the payments app, on an embedded Postgres and the sandbox provider.');
  let url = await start();

  console.log(`2. Send one payment of 19.99 USD ${COPIES} times at once.`);
  await Promise.all(Array.from({ length: COPIES }, () => send(url, 'pay-1', 0)));

  console.log('3. The provider charges the card, and hangs before it answers.');
  while ((await provider.bookings()).length === 0) await sleep(50, undefined, { signal });
  await compare(url);

  console.log('4. Kill the worker with SIGKILL. It never heard of the charge.');
  await kill();

  console.log('5. Start a new worker, which finds the call in doubt and asks the provider. Send the payment again.');
  url = await start();
  await send(url, 'pay-1', 30);

  console.log('6. Send it under a new request_id, as a second browser tab would.');
  await send(url, 'pay-2', 30);

  console.log('7. Compare the books.');
  const { payment, charges } = await compare(url);
  if (charges !== 1 || payment.captured !== PAYMENT.amount) throw new Error('The books do not agree.');
  console.log(`\n${COPIES + 2} requests, 1 crash, ${charges} charge.`);
} finally {
  await kill();
  await rm(folder, { recursive: true, force: true });
}
