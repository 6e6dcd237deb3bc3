import { once } from 'node:events';
import { createServer } from 'node:http';
import { createClient } from 'onceward/client';
import { onTestFinished } from 'vitest';
import { expect, test, until } from '../support/index.js';

const RECORD = JSON.stringify({ request_id: 'r', status: 'queued', final: false, finished_at: null });
const accept = (response) => response.writeHead(202).end(RECORD);
const answer = (status, headers, body) => (response) => response.writeHead(status, headers).end(body ?? '<html>');
const hang = () => undefined;

/** What a gateway in front of the API may answer, in order. The last answer repeats. */
async function gateway(answers, options = {}) {
  const seen = [];
  const server = createServer(({ url, headers }, response) => {
    const next = answers[seen.length] ?? answers.at(-1);
    seen.push({ url, headers, at: performance.now() });
    next(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const baseUrl = `http://127.0.0.1:${server.address().port}/api`;
  const client = createClient({ baseUrl, retry: { baseMs: 2, maxMs: 10 }, ...options });
  return {
    seen,
    client,
    submit: (more) => client.submit('pay', {}, { requestId: 'r', ...more }).catch((error) => error),
  };
}

test('passing faults are retried under the same id, with fresh headers', async () => {
  const cutShort = (response) => response.writeHead(200, { 'content-length': 99 }).write('{', () => response.destroy());
  let renewals = 0;
  const faults = [...[408, 429, 500, 502, 503, 504].map((status) => answer(status)), cutShort];
  const { seen, submit } = await gateway([...faults, accept], {
    headers: async () => ({ 'x-token': `${renewals++}` }),
  });
  expect(await submit()).toMatchObject({ status: 'queued' });
  expect(seen.map(({ url, headers }) => [url, headers['idempotency-key'], headers['x-token']])).toEqual(
    Array.from({ length: 8 }, (_, index) => ['/api/v1/commands/pay', '"r"', `${index}`]),
  );
});

test.for([
  ['in seconds', { 'retry-after': '1' }],
  [
    "as a date on the server's clock",
    { date: 'Mon, 01 Jan 2001 00:00:00 GMT', 'retry-after': 'Mon, 01 Jan 2001 00:00:01 GMT' },
  ],
])('no try comes before a Retry-After %s', async ([, headers]) => {
  const { seen, submit } = await gateway([answer(503, headers), accept], { retry: { baseMs: 200 } });
  expect(await submit()).toMatchObject({ status: 'queued' });
  expect(seen[1].at - seen[0].at).toBeGreaterThanOrEqual(1000);
});

test('a Retry-After beyond the deadline ends the call at once, and is passed on', async () => {
  const { seen, submit } = await gateway([answer(429, { 'retry-after': '3600' })]);
  expect(await submit()).toMatchObject({ code: 'TIMEOUT', status: 429, retryAfterMs: 3_600_000, requestId: 'r' });
  expect(seen).toHaveLength(1);
});

test('a silent server, or headers that never come, meet the deadline', async () => {
  const silent = await gateway([hang]);
  expect(await silent.submit({ timeoutMs: 200 })).toMatchObject({
    code: 'TIMEOUT',
    requestId: 'r',
    mayBeAccepted: true,
  });
  const stuck = await gateway([accept], { headers: () => new Promise(hang) });
  expect(await stuck.submit({ timeoutMs: 200 })).toMatchObject({ code: 'TIMEOUT', mayBeAccepted: false });
});

test('a refusal after a lost try does not claim that nothing was stored', async () => {
  const refuse = answer(401, {}, JSON.stringify({ status: 401, code: 'UNAUTHENTICATED' }));
  const { submit } = await gateway([answer(502), refuse]);
  expect(await submit()).toMatchObject({ code: 'UNAUTHENTICATED', requestId: 'r', mayBeAccepted: true });
});

test.for([
  ['a try', hang],
  ['a pause', answer(503, { 'retry-after': '600' })],
])('a signal ends %s', async ([, reply]) => {
  const { seen, submit } = await gateway([reply], { timeoutMs: Number.POSITIVE_INFINITY, tryTimeoutMs: 600_000 });
  expect(await submit({ signal: AbortSignal.abort() })).toMatchObject({ code: 'ABORTED', mayBeAccepted: false });
  const controller = new AbortController();
  const sending = submit({ signal: controller.signal });
  await until(() => seen.length);
  controller.abort();
  expect(await sending).toMatchObject({ code: 'ABORTED', requestId: 'r', mayBeAccepted: true });
  expect(seen).toHaveLength(1);
});

test.for([
  ['a login page', answer(200)],
  ['a redirect', answer(302, { location: '/login' })],
  ["a proxy's 404", answer(404)],
  ["another request's record", answer(200, {}, RECORD.replace('"r"', '"other"'))],
])('%s is taken for neither a result nor "not found"', async ([, reply]) => {
  const { client, submit } = await gateway([reply]);
  expect(await submit()).toMatchObject({ code: 'UNEXPECTED_RESPONSE', requestId: 'r', mayBeAccepted: true });
  await expect(client.lookup('r')).rejects.toMatchObject({ code: 'UNEXPECTED_RESPONSE', requestId: 'r' });
});

test('a server that does not wait is not asked in a tight loop', async () => {
  const { seen, submit } = await gateway([accept]);
  expect(await submit({ waitMs: 1200 })).toMatchObject({ status: 'queued' });
  expect(seen.length).toBeLessThanOrEqual(6);
});

test('mistakes in the options are named', async () => {
  for (const baseUrl of [undefined, 'localhost:3000', 'http://user:secret@localhost']) {
    expect(() => createClient({ baseUrl })).toThrow(/baseUrl must be/);
  }
  expect(() => createClient({ baseUrl: 'http://localhost', pollMs: 61_000 })).toThrow(/pollMs/);
  const { seen, submit } = await gateway([accept], { headers: () => Promise.reject(new Error('No token')) });
  expect(await submit({ waitMs: Number.NaN })).toBeInstanceOf(RangeError);
  expect(await submit()).toMatchObject({ code: 'HEADERS_FAILED', requestId: 'r', cause: { message: 'No token' } });
  expect(seen).toEqual([]);
});
