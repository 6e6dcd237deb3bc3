import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Child } from '../../support/child.js';
import { freePort, JAVA_FLAGS, type World } from '../../support/index.js';
import { temporaryFolder } from '../../support/leftovers.js';

const IDS = [1, 2, 3];
const patiently = { timeoutMs: 120_000 };

/** Three KRaft nodes, each a broker and a controller, that keep three copies of everything. */
export async function startKafkaCluster(world: World) {
  const ports = [];
  for (const _ of IDS) ports.push({ broker: await freePort(), controller: await freePort() });
  const voters = ports.map(({ controller }, index) => `${index + 1}@127.0.0.1:${controller}`);

  const startNode = async (id: number) => {
    const folder = temporaryFolder('kafka');
    const { broker, controller } = ports[id - 1];
    writeFileSync(
      join(folder.path, 'server.properties'),
      `process.roles=broker,controller
      node.id=${id}
      log.dirs=data
      controller.quorum.voters=${voters}
      controller.listener.names=CONTROLLER
      listeners=PLAINTEXT://127.0.0.1:${broker},CONTROLLER://127.0.0.1:${controller}
      auto.create.topics.enable=false
      default.replication.factor=3
      min.insync.replicas=2
      offsets.topic.num.partitions=1
      group.initial.rebalance.delay.ms=0
      broker.heartbeat.interval.ms=500
      broker.session.timeout.ms=6000
      log.cleaner.dedupe.buffer.size=4194304
      log.index.size.max.bytes=1048576
      `,
    );
    const java = (...args: string[]) =>
      new Child('java', [...JAVA_FLAGS, `-Djava.io.tmpdir=${folder.path}`, ...args], { cwd: folder.path });
    let child = java('kafka.tools.StorageTool', 'format', '-t', 'b25jZXdhcmQtdGVzdC1pZA', '-c', 'server.properties');
    world.onClose(() => child.kill().then(folder.remove));
    if ((await child.exited(patiently)) !== 0) throw new Error(child.describe());
    const start = async () => {
      child = java(
        '-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info',
        'kafka.Kafka',
        'server.properties',
      );
      await child.waitForLine(/Kafka Server started/, patiently);
    };
    await start();
    return { address: `127.0.0.1:${broker}`, start, crash: () => child.kill() };
  };
  const nodes = await Promise.all(IDS.map(startNode));
  return { brokers: nodes.map(({ address }) => address), node: (id: number) => nodes[id - 1] };
}
