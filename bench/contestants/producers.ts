// Onceward's transitions, fed by producers that write straight to its queue or topic.
import { Queue } from 'bullmq';
import { Redis } from 'ioredis';
import kafkajs from 'kafkajs';
import type { ConnectOptions, Envelope } from 'onceward';
import { Batcher } from '../../src/flow/batcher.js';
import { Kafka } from '../../test/support/kafka/kafka.js';
import { until } from '../../test/support/until.js';
import type { Contestant, Running } from '../debit/contestant.js';
import type { Debit } from '../debit/workload.js';
import type { Servers } from '../harness/suite.js';
import { DEBIT } from './commands.js';
import { APP, connectTo, startWorking, transitions } from './onceward.js';

function envelopeOf({ requestId, walletId, amount }: Debit): Envelope {
  return { request_id: requestId, command: DEBIT, input: { walletId, amount } };
}

/** Sends together what arrived while the last send was in flight. */
function grouped(send: (debits: Debit[]) => Promise<unknown>): Running['submit'] {
  const batches = new Batcher<Debit, undefined>({ limit: 500 }, (debits) => send(debits).then(() => []));
  return (debit) => batches.add(debit);
}

function throughBullmq(submitTo: (queue: Queue) => Running['submit']): Contestant {
  return async (servers) => {
    const worker = await transitions(servers);
    const connection = new Redis(servers.redisUrl);
    const queue = new Queue(`onceward-${APP}`, { connection, defaultJobOptions: { removeOnComplete: true } });
    return {
      submit: submitTo(queue),
      async close() {
        await until(async () => (await queue.getJobCountByTypes('waiting', 'active')) === 0);
        await Promise.all([worker.close(), queue.close()]);
        connection.disconnect();
      },
    };
  };
}

export const rawJobs = throughBullmq((queue) => (debit) => queue.add('debit', envelopeOf(debit)));
export const packedJobs = throughBullmq((queue) => grouped((debits) => queue.add('debits', debits.map(envelopeOf))));

async function workOnKafka(servers: Servers): Promise<{ worker: Running; kafka: Kafka }> {
  const kafka = new Kafka({ plain: String(servers.kafkaBroker), sasl: '', mutualTls: '', certFile: '', keyFile: '' });
  const worker = await startWorking(await connectTo(servers, {}, kafka.options satisfies ConnectOptions));
  await until(async () => (await kafka.members())?.length, { timeoutMs: 60_000 });
  const close = async (): Promise<void> => {
    await until(async () => (await kafka.lag()) === 0);
    await Promise.all([worker.close(), kafka.close()]);
  };
  return { worker: { ...worker, close }, kafka };
}

export const kafkaSubmit: Contestant = async (servers) => (await workOnKafka(servers)).worker;

export const kafkaRecords: Contestant = async (servers) => {
  const { worker, kafka } = await workOnKafka(servers);
  const producer = kafka.client.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  await producer.connect();
  const recordOf = (debit: Debit): kafkajs.Message => ({
    key: debit.walletId,
    value: JSON.stringify(envelopeOf(debit)),
  });
  return {
    submit: grouped((debits) => producer.send({ topic: kafka.topic, messages: debits.map(recordOf) })),
    close: () => producer.disconnect().then(worker.close),
  };
};
