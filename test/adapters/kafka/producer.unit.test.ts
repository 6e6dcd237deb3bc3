import kafkajs from 'kafkajs';
import { expect, test } from 'vitest';
import { KafkaSession } from '../../../src/adapters/kafka/kafkajs.js';

const batch = { topic: 'events', messages: [{ key: 'a', value: '1' }] };
const moved = () => new kafkajs.KafkaJSNumberOfRetriesExceeded(new Error('Not the leader'), { retryCount: 0 });

function producerThatMeets(failures: Error[]) {
  const [configs, sent, warnings] = [[], [], []];
  const send = async (each) => {
    if (sent.push(each) <= failures.length) throw failures[sent.length - 1];
  };
  const client = { producer: (config) => configs.push(config) && { send } };
  const log = { warn: (fields, message) => warnings.push({ ...fields, message }) };
  return { producer: new KafkaSession({ client }).producer(log), configs, sent, warnings };
}

test('a batch is sent again whole, and never by the retries of kafkajs, which may drop a part of it', async () => {
  const { producer, configs, sent } = producerThatMeets([moved(), moved()]);
  await producer.send(batch);
  expect([configs[0].retry, sent]).toEqual([{ retries: 0 }, [batch, batch, batch]]);
});

test('a resend is logged with its topic and its cause, and without the records', async () => {
  const { producer, warnings } = producerThatMeets([moved()]);
  await producer.send(batch);
  expect(warnings).toEqual([
    {
      topic: 'events',
      error: expect.stringContaining('Not the leader'),
      message: 'cannot send to Kafka; trying again',
    },
  ]);
});

test.for([
  ['a third failure', [moved(), moved(), moved()]],
  ['a refusal', [new Error('Too large')]],
])('%s ends a send', async ([, failures]) => {
  const { producer, sent } = producerThatMeets(failures);
  await expect(producer.send(batch)).rejects.toBe(failures.at(-1));
  expect(sent).toHaveLength(failures.length);
});
