import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { defineApp, defineCommand, reject } from 'onceward';
import { z } from 'zod';
import { expect } from '../support/index.js';

export const note = defineCommand({
  name: 'note',
  input: z.object({ text: z.string(), extra: z.unknown().optional() }),
  async handle({ input, client, scope, requestId }) {
    if (input.text === 'no') throw reject('NO', 'Not this one.', { why: 1 });
    await client.query('insert into effects values ($1, $2)', [scope, requestId]);
    return { text: input.text, scope };
  },
});
export const ping = defineCommand({ name: 'ping', input: z.null(), handle: () => 'pong' });
const hidden = defineCommand({ name: 'hidden', input: z.unknown(), handle: () => 1 });

/** An HTTP call that sends its path and headers exactly as given. */
export function call(url, path, { method = 'GET', headers = {}, body = undefined, signal = undefined } = {}) {
  return new Promise((resolve, fail) => {
    const answered = async (response) => ({
      status: response.statusCode,
      headers: response.headers,
      body: JSON.parse(await text(response)),
    });
    request(url, { path, method, headers, signal, agent: false }, (response) => resolve(answered(response)))
      .on('error', fail)
      .end(body);
  });
}

export function clientOf(url, common = {}) {
  return {
    get: (path, headers = {}) => call(url, path, { headers: { ...common, ...headers } }),
    send: (command, key, body, headers = {}) =>
      call(url, `/v1/commands/${command}`, {
        method: 'POST',
        headers: { ...(key !== undefined && { 'idempotency-key': key }), prefer: 'wait=20', ...common, ...headers },
        body: Buffer.from(typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body)),
      }),
  };
}

export async function startApi(world, { app = {}, serve = {}, work = true } = {}) {
  const once = await world.connect(
    defineApp({ name: 'notes', commands: [note, ping, hidden], expose: [note, ping], ...app }),
  );
  await world.sql('create table effects (scope text, request_id text)');
  if (work) await once.work();
  const server = await once.serve({ host: '127.0.0.1', port: 0, apiKeys: [], ...serve });
  return { once, server, url: server.url, ...clientOf(server.url) };
}

export function expectProblem(answer, status, code) {
  expect({ status: answer.status, body: answer.body }).toMatchObject({ status, body: { status, code } });
  expect(answer.headers['content-type']).toMatch(/^application\/problem\+json/);
}
