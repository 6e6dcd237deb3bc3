import kafkajs from 'kafkajs';
import { defineApp, defineCommand, kafkaSink } from 'onceward';
import { z } from 'zod';
import { Provider } from '../execute/workflow/faults/provider.js';
import { expect, test, until, untilEqual } from '../support/index.js';
import { Kafka } from '../support/kafka/kafka.js';
import app, { TABLES } from './rig/app.js';
import { startKafkaCluster } from './rig/kafka-cluster.js';
import { APP } from './rig/workload.js';

const TOPIC = 'onceward-mixed';
const COMMANDS = ['transition', 'handler', 'transition', 'workflow', 'transition'];
const BATCH = 50;
const MOST_AHEAD = 1500;
const patiently = { timeoutMs: 120_000 };

test('three brokers lose a leader and the coordinator under load, and gain partitions', async ({ world }) => {
  const { brokers, node } = await startKafkaCluster(world);
  await world.sql(TABLES);
  await world.connect(app);
  const provider = await Provider.start();
  world.onClose(() => provider.close());
  const env = { KAFKA_BROKERS: String(brokers), KAFKA_PARTITIONS: '3', ONCEWARD_TRANSPORT: 'kafka' };
  await world.spawn('work', APP, env);
  await world.spawn('work', APP, env);

  // A kafkajs client may stay broken after its broker has died, so each use has a new one.
  const kafka = new kafkajs.Kafka({ brokers, logLevel: kafkajs.logLevel.NOTHING, retry: { retries: 1 } });
  const using = (make, use) =>
    until(async () => {
      const client = make();
      return client
        .connect()
        .then(() => use(client))
        .finally(() => client.disconnect());
    }, patiently);
  const admin = (use) => using(() => kafka.admin(), use);
  const partitionsOf = (topic: string) =>
    admin(async (client) => (await client.fetchTopicMetadata({ topics: [topic] })).topics[0].partitions);
  const untilInSync = (topic: string) =>
    until(async () => (await partitionsOf(topic)).every(({ isr }) => isr.length === 3), patiently);
  await untilInSync(TOPIC);

  // A producer of another service's, which sends a batch again until it is acknowledged, and every tenth one twice.
  let sent = 0;
  let sending = true;
  const done = () => world.count('effects');
  const send = (messages) =>
    using(
      // A retry of kafkajs's own may drop records, as the next test shows.
      () => kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner, retry: { retries: 0 } }),
      (client) => client.send({ topic: TOPIC, messages }),
    );
  const producing = (async () => {
    while (sending) {
      await until(async () => sent - (await done()) < MOST_AHEAD, patiently);
      const messages = Array.from({ length: BATCH }, (_, index) => {
        const n = sent + index;
        const input = { wallet: `w${n % 97}`, provider: provider.url };
        return { key: input.wallet, value: JSON.stringify({ request_id: `r${n}`, command: COMMANDS[n % 5], input }) };
      });
      await send(messages);
      if (sent % (10 * BATCH) === 0) await send(messages);
      sent += BATCH;
    }
  })();
  const untilNewOnesRun = async () => {
    const goal = sent + 500;
    await Promise.race([producing, until(async () => (await done()) >= goal, patiently)]);
  };

  await untilNewOnesRun();
  // The group's coordinator is the leader of the one partition of `__consumer_offsets`.
  for (const topic of [TOPIC, '__consumer_offsets']) {
    await Promise.all([untilInSync(TOPIC), untilInSync('__consumer_offsets')]);
    const victim = node((await partitionsOf(topic))[0].leader);
    await victim.crash();
    await untilNewOnesRun();
    await victim.start();
  }
  await untilNewOnesRun();
  const inOrderUpTo = await world.sql('select max(substr(request_id, 2)::int) as n from effects');
  await admin((client) => client.createPartitions({ topicPartitions: [{ topic: TOPIC, count: 6 }] }).then(() => true));
  await until(
    async () => (await admin((client) => client.fetchTopicOffsets(TOPIC))).filter(({ high }) => high > 0).length === 6,
    patiently,
  );
  await untilNewOnesRun();
  sending = false;
  await producing;

  await untilEqual(() => world.count('onceward.finished'), sent, patiently);
  expect(await world.sql('select count(*)::int, count(distinct request_id)::int as ids from effects')).toEqual([
    { count: sent, ids: sent },
  ]);
  expect(await world.sql('select sum(balance)::int from wallets')).toEqual([{ sum: sent }]);
  const workflows = Array.from({ length: sent / 5 }, (_, index) => `r${5 * index + 3}`);
  expect(workflows.filter((id) => provider.charges(id).length !== 1)).toEqual([]);
  const overtaken = (upTo: number) =>
    world.count(`(
      select n, lag(n) over (partition by wallet order by balance) as before
      from (select *, substr(request_id, 2)::int as n from effects) numbered where n <= ${upTo}) pairs where before > n`);
  expect(await overtaken(inOrderUpTo[0].n)).toBe(0);
  console.log(
    `${sent} records took effect once. After partitions were added, ${await overtaken(sent)} were overtaken.`,
  );
});

test('a sink loses no event when a partition has moved to a broker that takes the rest of its batch', async ({
  world,
}) => {
  const { brokers, node } = await startKafkaCluster(world);
  const emitting = defineCommand({
    name: 'emitting',
    input: z.int(),
    handle: ({ input, emit }) => void emit('noted', input),
  });
  const raw = new Kafka({ plain: brokers[0] });
  world.onClose(() => raw.close());
  const topic = await raw.createTopic('events', 3);
  const partitions = async () => {
    await raw.close();
    return (await (await raw.admin()).fetchTopicMetadata({ topics: [topic] })).topics[0].partitions;
  };
  const shop = defineApp({ name: 'shop', commands: [emitting], sinks: [kafkaSink({ name: 'events', topic })] });
  const once = await world.connect(shop, { kafka: { brokers } });
  const inputs = Array.from({ length: 120 }, (_, index) => index);
  const deliver = async (some: number[]) => {
    await Promise.all(some.map((input) => once.execute(emitting, input, { requestId: `r${input}` })));
    const worker = await once.work();
    await untilEqual(() => world.count('onceward.outbox'), 0, patiently);
    await worker.stop();
  };
  await deliver(inputs.slice(0, 60));

  // The idle producer goes on believing that this broker leads a partition.
  await node(2).crash();
  await until(async () => (await partitions()).every(({ leader }) => leader !== 2), patiently);
  await node(2).start();
  await until(async () => (await partitions()).every(({ isr }) => isr.length === 3), patiently);
  await deliver(inputs.slice(60));

  expect(new Set((await raw.read(topic)).map(({ key }) => key)).size).toBe(inputs.length);
});
