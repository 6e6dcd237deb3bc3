import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../support/until.js';
import type { Callers } from './callers.js';
import type { Dice } from './dice.js';
import { SCOPES } from './load.js';
import type { Member } from './member.js';
import type { Producers } from './producers.js';
import type { Mood } from './provider.js';
import type { Stopwatch } from './recovery.js';
import { APIS, KAFKA_WORKERS, LEASE_MS, QUEUE, type Stage, WORKERS } from './stage.js';
import { steadyMs } from './subject/run-log.js';

export interface Scene {
  stage: Stage;
  callers: Callers;
  producers: Producers;
  stopwatch: Stopwatch;
}

export interface Fault {
  /** What it needs to itself. Faults that share none of these overlap. */
  takes: string[];
  /** Returns once the fault is over. */
  inflict(scene: Scene, dice: Dice): Promise<unknown>;
}

const HOUR_MS = 3_600_000;
const REWIND_RECORDS = 1500;
const patiently = { timeoutMs: 60_000 };

function on(thing: string, inflict: Fault['inflict']): () => Fault {
  return () => ({ takes: [thing], inflict });
}

function onProcess(
  names: string[],
  inflict: (member: Member, dice: Dice, scene: Scene) => Promise<unknown>,
  part = '',
) {
  return (dice: Dice): Fault => {
    const name = dice.pick(names);
    return { takes: [name + part], inflict: (scene, own) => inflict(scene.stage.member(name), own, scene) };
  };
}

type Wire = Member['place']['wires']['redis'];

function onWires(inflict: (wire: Wire, dice: Dice) => Promise<unknown>): (dice: Dice) => Fault {
  const onBoth = async ({ place: { wires } }: Member, dice: Dice): Promise<void> => {
    const chosen = dice.pick([[wires.postgres], [wires.redis], [wires.postgres, wires.redis]]);
    await Promise.all(chosen.map((wire) => inflict(wire, dice).finally(() => wire.restore())));
  };
  return onProcess([...WORKERS, ...APIS], onBoth, ' wires');
}

async function kill(member: Member): Promise<void> {
  await member.kill();
  await member.start();
}

async function freeze({ child }: Member, dice: Dice, { stage }: Scene): Promise<void> {
  const fromMs = steadyMs();
  child?.freeze();
  await sleep(dice.between(1.2 * LEASE_MS, 2 * LEASE_MS));
  if (child?.pid) stage.freezes.push({ pid: child.pid, fromMs, untilMs: steadyMs() });
  child?.thaw();
}

function redisSetting(change: (stage: Stage) => string[], undo: string[]): () => Fault {
  return on('redis', async ({ stage }, dice) => {
    await stage.redis.call(...(change(stage) as [string]));
    await sleep(dice.between(500, 2000));
    await stage.redis.call(...(undo as [string]));
  });
}

function providerMood(mood: Mood): () => Fault {
  return on('provider', async ({ stage: { provider } }, dice) => {
    const { upsets } = provider;
    provider.mood = mood;
    await sleep(dice.between(200, 800));
    await until(() => provider.upsets > upsets, { timeoutMs: 5000 }).catch(() => undefined);
    provider.mood = 'well';
    return provider.upsets > upsets;
  });
}

/** A fault that returns `false` found nothing to spoil, and is not counted. */
export const FAULTS = {
  'worker-killed': onProcess(WORKERS, kill),
  'worker-frozen': onProcess(WORKERS, async (member, dice, scene) => {
    scene.stopwatch.sendSlowWorkflows();
    await sleep(dice.between(200, 1500));
    await freeze(member, dice, scene);
  }),
  'worker-stopped': onProcess(WORKERS, (member) => member.stop().then(() => member.start())),
  'worker-wrong-clock': onProcess(WORKERS, async (member, dice) => {
    member.setClock(dice.pick([-24, -1, -0.01, 0.01, 1, 24]) * HOUR_MS);
    await sleep(dice.between(LEASE_MS, 2 * LEASE_MS));
    member.setClock(0);
  }),
  'api-killed': onProcess(APIS, kill),
  'api-frozen': onProcess(APIS, freeze),

  'redis-flushed': on('redis', ({ stage, producers }) => producers.throughLoss(() => stage.redis.flush())),
  'redis-restarted': on('redis', ({ stage, producers }, dice) =>
    producers.throughLoss(async () => {
      await stage.redis.crash();
      await sleep(dice.between(100, 2000));
      await stage.redis.start();
    }),
  ),
  'redis-read-only': redisSetting(
    ({ deadEnd }) => ['REPLICAOF', '127.0.0.1', new URL(deadEnd.url).port],
    ['REPLICAOF', 'NO', 'ONE'],
  ),
  'redis-out-of-memory': redisSetting(() => ['CONFIG', 'SET', 'maxmemory', '1'], ['CONFIG', 'SET', 'maxmemory', '0']),

  'postgres-crashed': on('postgres', async ({ stage }, dice) => {
    await stage.postgres.crash();
    await sleep(dice.between(0, 1.25 * LEASE_MS));
    await stage.postgres.start();
  }),
  'sessions-terminated': on('postgres', async ({ stage }) => {
    const terminate = `select pg_terminate_backend(pid) from pg_stat_activity
      where backend_type = 'client backend' and application_name <> 'campaign'`;
    await until(async () => (await stage.pool.query(terminate)).rowCount, patiently);
  }),
  'commit-reply-lost': on('postgres', async ({ stage }) => {
    const wires = [...stage.members.values()].map(({ place }) => place.wires.postgres);
    const dropped = (): number => wires.reduce((sum, wire) => sum + wire.droppedReplies, 0);
    const before = dropped();
    // The statement that records requests commits by itself.
    for (const wire of wires) wire.dropReplyTo(new RegExp(['commit\0', 'onceward.record_requests'].join('|')));
    return until(() => dropped() > before, { timeoutMs: 5000 }).catch(() => false);
  }),

  'connections-cut': onWires((wire, dice) => {
    wire.refuse();
    return sleep(dice.pick([0, 300, 1.25 * LEASE_MS]));
  }),
  'connections-delayed': onWires((wire, dice) => {
    wire.delay(dice.between(20, 300));
    return sleep(dice.between(1000, 2500));
  }),
  'connections-half-open': onWires(async (wire, dice) => {
    const [ms, cut] = [dice.between(1.2 * LEASE_MS, 2 * LEASE_MS), dice.percent(50)];
    wire.stall({ newConnections: false });
    await sleep(ms);
    // Otherwise what was held arrives, late.
    if (cut) wire.cut();
  }),

  'broker-restarted': on('broker', async ({ stage }) => {
    await stage.broker.crash();
    await stage.broker.start();
  }),
  'group-rewound': (): Fault => ({
    takes: ['broker', ...KAFKA_WORKERS],
    async inflict({ stage }) {
      // Kafka moves the offsets of an empty group only.
      const members = KAFKA_WORKERS.map((name) => stage.member(name));
      await Promise.all(members.map((member) => member.stop()));
      const committed = await stage.kafka.committed(QUEUE, QUEUE);
      const partitions = committed.map((at, partition) => ({
        partition,
        offset: String(Math.max(0, at - REWIND_RECORDS)),
      }));
      await until(async () => {
        if ((await stage.kafka.members(QUEUE))?.length !== 0) return sleep(200, false);
        await (await stage.kafka.admin()).setOffsets({ groupId: QUEUE, topic: QUEUE, partitions });
        return true;
      }, patiently);
      await Promise.all(members.map((member) => member.start()));
    },
  }),

  'scope-paused': on('pause', async ({ callers }, dice) => {
    const scope = dice.pick(SCOPES);
    await callers.setPaused(scope, true);
    await sleep(dice.between(200, 1500));
    await callers.setPaused(scope, false);
  }),

  'provider-hangs': providerMood('hangs'),
  'provider-fails-before': providerMood('fails-before'),
  'provider-fails-after': providerMood('fails-after'),
} satisfies Record<string, (dice: Dice) => Fault>;

export type FaultName = keyof typeof FAULTS;
export const FAULT_NAMES = Object.keys(FAULTS) as FaultName[];
