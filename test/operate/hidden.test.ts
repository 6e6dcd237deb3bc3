import { context, propagation, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { defineApp, defineCommand, defineWorkflow, reject, webhookSink } from 'onceward';
import * as v from 'valibot';
import { afterAll } from 'vitest';
import { z } from 'zod';
import { serveOnLoopback } from '../dashboard/operator.js';
import { ask, operate } from '../http/admin/port.js';
import { expect, test, until, untilEqual } from '../support/index.js';

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
afterAll(() => {
  for (const api of [trace, context, propagation]) api.disable();
});

const SECRET = '4000056655665556';
const withCard = z.object({ cardNumber: z.string() });

/** It does not name the field, and gets the value under another name. */
const receipt = defineCommand({
  name: 'receipt',
  input: z.object({ pan: z.string() }),
  entity: ({ pan }) => `receipt:${pan}`,
  handle: ({ input }) => ({ line: `Paid with ${input.pan}` }),
});
const checkout = defineWorkflow({
  name: 'checkout',
  input: withCard,
  hide: ['cardNumber'],
  signals: { replace: withCard },
  entity: ({ cardNumber }) => `card:${[...cardNumber].join('')}`,
  async handle({ input, step }) {
    const { cardNumber } = input;
    await step.transaction('reserve', ({ emit }) => {
      emit('reserved', { number: cardNumber });
      return { held: cardNumber };
    });
    await step.call('charge', { request: { source: cardNumber }, send: () => ({ echo: [cardNumber] }) });
    await step.progress('asking', { about: cardNumber });
    const answer = await step.waitFor('new card', { on: 'replace', timeoutMs: 3_600_000 });
    await step.run('print', receipt, { pan: cardNumber });
    return { answer, charged: Number(cardNumber) };
  },
});
const decline = defineCommand({
  name: 'decline',
  input: withCard,
  hide: ['cardNumber', 'code'],
  handle({ input }) {
    throw reject('DECLINED', `The card ${input.cardNumber} was declined.`, { card: input.cardNumber, code: 'cvc-913' });
  },
});
const doubt = defineWorkflow({
  name: 'doubt',
  input: withCard,
  hide: ['cardNumber'],
  handle: ({ input, step }) =>
    step.call('charge', { request: { n: input.cardNumber }, send: (): unknown => Promise.reject(new Error('reset')) }),
});
const strict = defineCommand({
  name: 'strict',
  input: v.object({ cardNumber: v.number() }),
  hide: ['cardNumber'],
  handle: () => null,
});

async function readAll(url: string) {
  const answers: Record<string, unknown> = {};
  const post = async (name: string, body = {}) => {
    const answer = await ask(
      `${url}/api/${name}`,
      'POST',
      { 'content-type': 'application/json' },
      JSON.stringify(body),
    );
    answers[`${name} ${JSON.stringify(body)}`] = answer.body;
    return answer.body;
  };
  const { items } = await post('list');
  for (const { requestId, scope } of items) {
    for (const name of ['history', 'children', 'lookup']) await post(name, { requestId, scope });
  }
  for (const requestId of [...items.map((each) => each.requestId), 'typed', 'both']) await post('find', { requestId });
  for (const name of ['app', 'overview', 'doctor', 'quarantine.list', 'sinks.list', 'bulk.groups', 'schedules.list'])
    await post(name);
  await post('bulk.preview', { action: 'cancel', filter: { status: 'queued' } });
  answers.metrics = (await ask(`${url}/metrics`, 'GET')).body;
  return { answers, items };
}

test('a secret in a hidden field reaches no admin response, log line or span, by any path', async ({ world }) => {
  const port = await serveOnLoopback(world, (_, response) => response.writeHead(500).end());
  const sinks = [webhookSink({ url: `http://127.0.0.1:${port}`, secret: `whsec_${'abcd'.repeat(8)}` })];
  const once = await world.connect(
    defineApp({ name: 'shop', commands: [receipt, checkout, decline, doubt, strict], sinks }),
  );
  await once.work();
  const input = { cardNumber: SECRET };
  await once.sendSignal(checkout, 'replace', input, { requestId: 'done' });
  const done = await once.submit(checkout, input, { requestId: 'done', waitMs: 20_000 });
  expect(JSON.stringify(done.result)).toContain(SECRET);
  for (const requestId of ['waits', 'behind']) await once.submit(checkout, input, { requestId });
  for (const command of [decline, doubt])
    await once.submit(command, input, { requestId: command.name, waitMs: 20_000 });
  await world.producer('shop').send([
    { request_id: 'typed', command: 'strict', input },
    { request_id: 'misspelt', command: 'chekout', input: { card_number: SECRET } },
    { request_id: 'both', command: 'chekout', input: { card_number: SECRET }, run_at: 'soon' },
    { request_id: 'done', command: 'checkout', input: { cardNumber: `${SECRET}0` } },
  ]);
  await until(async () => (await once.lookup('waits')).suspended && (await once.admin.sinks.list())[0].failing.length);
  await untilEqual(() => world.count('onceward.quarantine'), 3);
  // This process has none of the commands, so all that it knows of them comes from the worker's row.
  const stranger = await world.connect(defineApp({ name: 'shop', commands: [] }));

  for (const serving of [once, stranger]) {
    const { url } = await serving.serveAdmin({ host: '127.0.0.1', port: 0, keys: [] });
    const { answers, items } = await readAll(url);
    expect(items).toHaveLength(7);
    expect(Object.keys(answers).filter((name) => JSON.stringify(answers[name]).includes(SECRET))).toEqual([]);
    const history = answers[`history {"requestId":"done","scope":""}`];
    expect(history).toMatchObject({ input: { cardNumber: '[hidden]' }, request: { entity: '[hidden]' } });
    expect(history.steps[0].value).toEqual({ held: '[hidden]' });
    expect(items.find(({ requestId }) => requestId === 'decline').error).toEqual({
      code: 'DECLINED',
      message: 'The card [hidden] was declined.',
      details: { card: '[hidden]', code: '[hidden]' },
    });
  }
  const { url } = await once.serveAdmin({ host: '127.0.0.1', port: 0, keys: [] });
  const shown = await operate(world, ['status', 'done', '--url', url]);
  expect(shown.output).toContain('[hidden]');
  const spans = exporter
    .getFinishedSpans()
    .map(({ name, attributes, events, status }) => ({ name, attributes, events, status }));
  expect(Math.min(spans.length, world.logs.length)).toBeGreaterThan(5);
  expect(JSON.stringify([spans, world.logs, shown.output])).not.toContain(SECRET);
});

test('all the values of a command that no process knows are hidden', async ({ world }) => {
  const once = await world.connect(defineApp({ name: 'shop', commands: [decline] }));
  await once.submit(decline, { cardNumber: SECRET }, { requestId: 'r' });
  const stranger = await world.connect(defineApp({ name: 'shop', commands: [] }));
  expect((await stranger.admin.history('r')).input).toBe('[hidden]');
});

test("an error's text is masked, and so is the record that an action gives", async ({ world }) => {
  const fail = defineCommand({
    name: 'fail',
    input: withCard,
    hide: ['cardNumber'],
    retry: { attempts: 1 },
    handle: ({ input }) => Promise.reject(new Error(`No such card: ${input.cardNumber}`)),
  });
  const once = await world.connect(defineApp({ name: 'shop', commands: [fail] }));
  await once.work();
  await once.submit(fail, { cardNumber: SECRET }, { requestId: 'r', waitMs: 20_000 });
  const { admin } = once;
  const seen = [await admin.history('r'), await admin.bulk.groups(), await admin.abandon('r', { note: 'No.' })];
  expect(seen[0].request.lastError).toContain('No such card: [hidden]');
  expect(JSON.stringify(seen)).not.toContain(SECRET);
});
