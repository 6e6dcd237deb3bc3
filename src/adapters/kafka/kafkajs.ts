import { connect, isIP, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import kafkajs, { type Cluster, type ISocketFactory, type PartitionAssigner, type SASLOptions } from 'kafkajs';
import RequestQueue from 'kafkajs/src/network/requestQueue/index.js';
import { backoffMs } from '../../flow/backoff.js';
import { pause, within } from '../../flow/deadline.js';
import { groupBy } from '../../flow/lists.js';
import { describeError, type Logger } from '../../request/log.js';
import type { Connectable, KafkaClient, KafkaConsumer, KafkaOptions, KafkaProducer } from './client.js';
import { decodeFetchResponse, FETCH_VERSION } from './fetch-response.js';

// This file depends on the internals of kafkajs 2.2.4, which is why its version is pinned.

const HEARTBEAT_MS = 1000;
const DISCONNECT_MS = 2000;
const METADATA_MS = 15_000;
const FETCH_API = 1;
// kafkajs gets few retries, because a client that fails is replaced by a new one.
const RETRY = { retries: 2, initialRetryTime: 100, maxRetryTime: 500 };
const RESEND_PAUSE = { baseMs: 200, maxMs: 400 };
const IDLE_POLLING_STOPPED = Symbol.for('onceward.kafkajs.calmed');

export interface GroupWatcher {
  /** Called whenever the group's coordinator has answered. */
  alive(): void;
  crashed(error: unknown): void;
}

/** The connections of one try. kafkajs does not recover from every fault, so nothing is used again after one. */
export class KafkaSession {
  private readonly client: KafkaClient;
  private readonly clients: Connectable[] = [];
  private readonly sockets = new Set<Socket>();
  private ended = false;

  constructor({ client, brokers = [], ssl, sasl }: KafkaOptions) {
    stopIdlePolling();
    this.client =
      client ??
      new kafkajs.Kafka({
        clientId: 'onceward',
        brokers,
        ssl,
        sasl: sasl as SASLOptions | undefined,
        connectionTimeout: 5000,
        requestTimeout: 15_000,
        retry: RETRY,
        logLevel: kafkajs.logLevel.NOTHING,
        socketFactory: this.openSocket,
      });
  }

  admin(): ReturnType<KafkaClient['admin']> {
    return this.track(this.client.admin());
  }

  /**
   * When kafkajs retries a batch, it skips the brokers that have answered. It thereby drops the records of a partition
   * that has moved to one of those, and reports success. So it gets no retries, and the whole batch is sent again here.
   */
  producer(log: Logger): KafkaProducer {
    const createPartitioner = kafkajs.Partitioners.DefaultPartitioner;
    const config = { createPartitioner, allowAutoTopicCreation: false, retry: { retries: 0 } };
    const plain = this.track(this.client.producer(config));
    const send: KafkaProducer['send'] = async (batch) => {
      for (let retries = 0; ; retries++) {
        try {
          return await plain.send(batch);
        } catch (error) {
          const mayPass = (error as Error).name === 'KafkaJSNumberOfRetriesExceeded';
          if (!mayPass || retries === RETRY.retries || this.ended) throw error;
          log.warn({ topic: batch.topic, error: describeError(error) }, 'cannot send to Kafka; trying again');
          await pause(backoffMs(RESEND_PAUSE, retries));
        }
      }
    };
    return { connect: () => plain.connect(), disconnect: () => plain.disconnect(), send };
  }

  /** `reportsHeartbeats` is false for a client other than kafkajs, which never calls the watcher. */
  consumer(
    groupId: string,
    sessionMs: number,
    watcher: GroupWatcher,
  ): { consumer: KafkaConsumer; reportsHeartbeats: boolean } {
    let reportsHeartbeats = false;
    // An assigner is the one place where kafkajs hands out a consumer's cluster.
    const assigner: PartitionAssigner = (context) => {
      reportsHeartbeats = true;
      replaceFetchDecoder(context.cluster);
      return assignBySubscription(context);
    };
    const config = {
      groupId,
      partitionAssigners: [assigner],
      sessionTimeout: sessionMs,
      rebalanceTimeout: 2 * sessionMs,
      heartbeatInterval: HEARTBEAT_MS,
      // An idle consumer sends heartbeats, and stops, only between fetches.
      maxWaitTimeInMs: 500,
      metadataMaxAge: METADATA_MS,
      allowAutoTopicCreation: false,
      retry: { ...RETRY, restartOnFailure: async () => false },
    };
    const plain = this.track(this.client.consumer(config));
    if (!reportsHeartbeats) return { consumer: plain, reportsHeartbeats };

    const native = plain as kafkajs.Consumer;
    native.on(native.events.GROUP_JOIN, watcher.alive);
    native.on(native.events.HEARTBEAT, watcher.alive);
    native.on(native.events.CRASH, ({ payload }) => watcher.crashed(payload.error));
    const consumer: KafkaConsumer = {
      connect: native.connect,
      disconnect: native.disconnect,
      subscribe: ({ topics }) => native.subscribe({ topics, fromBeginning: true }),
      // The threshold also commits past a fetch that held nothing but transaction markers.
      run: (running) => native.run({ ...running, autoCommitThreshold: 1 }),
    };
    return { consumer, reportsHeartbeats };
  }

  /** Disconnects every client. It is safe to call again, which is needed if a client was still connecting. */
  async end(): Promise<void> {
    const leaving = Promise.allSettled(this.clients.map((client) => client.disconnect()));
    await within(DISCONNECT_MS, 'Disconnecting', leaving).catch(() => undefined);
    this.destroySockets();
  }

  /** Drops the connections at once, so that nothing more is sent. */
  destroySockets(): void {
    this.ended = true;
    for (const socket of this.sockets) socket.destroy(new Error('The connection was given up.'));
  }

  private track<Client extends Connectable>(client: Client): Client {
    this.clients.push(client);
    return client;
  }

  private readonly openSocket: ISocketFactory = ({ host, port, ssl, onConnect }) => {
    if (this.ended) throw new Error('The connection was given up.');
    const socket = ssl
      ? connectTls({ host, port, servername: isIP(host) ? undefined : host, ...ssl }, onConnect)
      : connect({ host, port }, onConnect);
    this.sockets.add(socket);
    socket.once('close', () => this.sockets.delete(socket));
    return socket.setKeepAlive(true, 60_000).setNoDelay(true);
  };
}

/** Patches kafkajs, whose idle connections would check their empty queue every millisecond, for ever. */
function stopIdlePolling(): void {
  const { prototype } = RequestQueue;
  if (IDLE_POLLING_STOPPED in prototype) return;
  const schedule = (prototype as RequestQueue).scheduleCheckPendingRequests;
  Object.assign(prototype, {
    [IDLE_POLLING_STOPPED]: true,
    scheduleCheckPendingRequests(this: RequestQueue): void {
      if (this.pending.length > 0) schedule.call(this);
    },
  });
}

type ProtocolCall = { request: { apiVersion: number }; response: object };
type Broker = { lookupRequest(api: number, versions: unknown): (asked: unknown) => ProtocolCall };

function replaceFetchDecoder(cluster: Cluster): void {
  const findBroker = cluster.findBroker.bind(cluster);
  const patched = new WeakSet<object>();
  cluster.findBroker = async (wanted) => {
    const found = await findBroker(wanted);
    const broker = found as unknown as Broker;
    // Each reconnection gives a broker a new `lookupRequest`, which must be patched again.
    const { lookupRequest } = broker;
    if (patched.has(lookupRequest)) return found;
    broker.lookupRequest = (api, versions) => {
      const build = lookupRequest(api, versions);
      if (api !== FETCH_API) return build;
      return (asked) => {
        const { request, response } = build(asked);
        if (request.apiVersion !== FETCH_VERSION) throw new Error('The broker is older than Kafka 2.4.');
        return { request, response: { ...response, decode: decodeFetchResponse } };
      };
    };
    patched.add(broker.lookupRequest);
    return found;
  };
}

/**
 * Assigns each topic's partitions to the members that subscribe to it. kafkajs assigns only the leader's topics, so a
 * member that reads another topic would sit idle.
 */
const assignBySubscription: PartitionAssigner = (context) => {
  const { MemberAssignment, MemberMetadata } = kafkajs.AssignerProtocol;
  const standard = kafkajs.PartitionAssigners.roundRobin(context);
  return {
    ...standard,
    async assign({ members }) {
      const shares = members.map(({ memberId, memberMetadata }) => ({
        memberId,
        topics: MemberMetadata.decode(memberMetadata)?.topics ?? [],
        assignment: {} as Record<string, number[]>,
      }));
      const subscriptions = shares.flatMap((share) => share.topics.map((topic) => ({ topic, share })));
      for (const [topic, readers] of groupBy(subscriptions, (subscription) => subscription.topic)) {
        await context.cluster.addTargetTopic(topic);
        const partitions = context.cluster.findTopicPartitionMetadata(topic).map(({ partitionId }) => partitionId);
        for (const [index, { share }] of readers.entries()) {
          share.assignment[topic] = partitions.filter((partition) => partition % readers.length === index);
        }
      }
      return shares.map(({ memberId, assignment }) => ({
        memberId,
        memberAssignment: MemberAssignment.encode({ version: standard.version, assignment, userData: Buffer.alloc(0) }),
      }));
    },
  };
};
