import { defineCommand } from 'onceward';
import { z } from 'zod';
import { commands } from '../http/admin/app.js';
import { openAdmin } from '../http/admin/port.js';
import { untilEqual, type World } from '../support/index.js';

/** An app whose command `post` parks until `ledger.up` is set. The input is an account and a number. */
export async function openLedger(world: World, options = {}) {
  const ledger = { up: false, posted: [] as number[] };
  const post = defineCommand({
    name: 'post',
    input: z.tuple([z.string().nullable(), z.int()]),
    entity: ([account]) => account ?? undefined,
    retry: { attempts: 1 },
    whenParked: 'skip',
    handle({ input: [, n] }) {
      if (!ledger.up) throw new Error(`The ledger is down (entry ${n}).`);
      ledger.posted.push(n);
    },
  });
  const opened = await openAdmin(world, { app: { commands: [...commands, post] }, work: false, ...options });
  const { once } = opened;
  const submit = (n: number, account: string | null, scope: string) =>
    once.submit(post, [account, n], { requestId: `p${n}`, scope });
  const parked = () => world.count(`onceward.pending where status = 'parked' and command = 'post'`);

  /** Has a worker park them, and stops it. */
  async function park(count: number, { account = null, scope = '', from = 0 } = {}) {
    const before = await parked();
    for (let n = from; n < from + count; n++) await submit(n, account, scope);
    const worker = await once.work();
    await untilEqual(parked, before + count);
    await worker.stop();
  }

  /** Marks recorded requests as parked, which is far quicker than having each one fail. */
  async function parkMany(count: number) {
    await Promise.all(Array.from({ length: count }, (_, n) => submit(n, null, n % 2 ? 'acme' : 'bolt')));
    await world.sql(`update onceward.pending set status = 'parked', reason = 'exhausted', attempts = 1, due_at = null,
      last_error = 'The ledger is down.' where command = 'post'`);
  }

  return { ...opened, ledger, submit, park, parkMany, parked };
}
