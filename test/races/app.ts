import { integer, pgTable, serial, text } from 'drizzle-orm/pg-core';
import { type Command, defer, defineApp, defineCommand, defineMachine, defineTransition, reject } from 'onceward';
import { z } from 'zod';

const wallets = pgTable('wallets', {
  id: text().primaryKey(),
  status: text().$type<'open'>().notNull(),
  balance: integer().notNull(),
  version: integer().notNull(),
});

const effects = pgTable('effects', {
  id: serial().primaryKey(),
  requestId: text().notNull(),
  wallet: text().notNull(),
  balance: integer().notNull(),
  pid: integer().notNull(),
});

const wallet = defineMachine({
  name: 'wallet',
  table: wallets,
  id: wallets.id,
  state: wallets.status,
  version: wallets.version,
  transitions: { credit: { from: ['open'], to: 'open' } },
});

const input = z.object({
  wallet: z.string(),
  /** Runs after the effect is written. */
  sql: z.string().optional(),
  /** How many attempts throw. */
  failures: z.int().default(0),
  ending: z.enum(['throw', 'reject', 'defer', 'die', 'hang']).optional(),
});

/** ENDING makes one process end every request in its own way. */
function end(ending = process.env.ENDING) {
  if (ending === 'throw') throw new Error('broken');
  if (ending === 'reject') throw reject('REFUSED', 'No.');
  if (ending === 'defer') throw defer({ afterMs: 3_600_000 });
  if (ending === 'die') process.kill(process.pid, 'SIGKILL');
  return ending === 'hang' ? new Promise(() => setInterval(() => {}, 1000)) : undefined;
}

const retry = { attempts: 3, baseMs: 10, maxMs: 50 };

export const transition = defineTransition({
  name: 'transition',
  input,
  machine: wallet,
  event: 'credit',
  id: (input) => input.wallet,
  retry,
  decide({ row, input, requestId, update, insert }) {
    const balance = row.balance + 1;
    update({ balance });
    insert(effects, { requestId, wallet: row.id, balance, pid: process.pid });
    end(input.ending);
    return { balance };
  },
});

/** Adds 1 as the transition does. It writes last and locks nothing, so two that overlap give the same balance. */
function credit<const Name extends string>(name: Name, options = {}) {
  return defineCommand({
    name,
    input,
    entity: (input) => wallet.entity(input.wallet),
    retry,
    ...options,
    async handle({ client, input, requestId, attempt }) {
      const { rows } = await client.query(
        `insert into effects (request_id, wallet, balance, pid)
         select $1, id, balance + 1, $3 from wallets where id = $2 returning balance, nextval('starts')`,
        [requestId, input.wallet, process.pid],
      );
      if (input.sql) await client.query(input.sql);
      await end(attempt <= input.failures ? 'throw' : input.ending);
      const balance: number = rows[0].balance;
      await client.query('update wallets set balance = $2 where id = $1', [input.wallet, balance]);
      return { balance };
    },
  });
}

export const handler = credit('handler');
/** Parks at its first counted failure, so a success shows that nothing used an attempt. */
export const fragile = credit('fragile', { retry: { attempts: 1 } });

export const shared = credit('shared', { shareTransaction: true, concurrency: 1, retry: { attempts: 1 } });

export const transfer = defineTransition({
  name: 'transfer',
  input: input.extend({ to: z.string(), toVersion: z.int().optional() }),
  rows: {
    from: { machine: wallet, event: 'credit', id: (input) => input.wallet },
    to: { machine: wallet, event: 'credit', id: (input) => input.to, expectedVersion: (input) => input.toVersion },
  },
  retry: { attempts: 1 },
  decide({ rows: { from, to }, input, requestId, update, insert }) {
    update('from', { balance: from.balance - 1 });
    update('to', { balance: to.balance + 1 });
    insert(effects, { requestId, wallet: from.id, balance: from.balance - 1, pid: process.pid });
    end(input.ending);
    return [from.balance - 1, to.balance + 1];
  },
});

export function release(...commands: Command[]) {
  return defineApp({ name: 'races', commands, expose: commands, drizzle: { casing: 'snake_case' } });
}

export default release(transition, handler, fragile, shared);
