import { setTimeout as sleep } from 'node:timers/promises';
import { integer, pgTable, text } from 'drizzle-orm/pg-core';
import {
  type CallOptions,
  defineCommand,
  defineMachine,
  defineThrottle,
  defineTransition,
  defineWorkflow,
  notSent,
  reject,
  type TransactionContext,
} from 'onceward';
import { z } from 'zod';
import { post } from '../post.js';
import { LIMITS } from './limits.js';
import { noted } from './run-log.js';
import { slip } from './slips.js';

const accounts = pgTable('accounts', {
  scope: text().notNull(),
  id: integer().notNull(),
  status: text().$type<'open'>().notNull(),
  balance: integer().notNull(),
  version: integer().notNull(),
});

const effects = pgTable('effects', {
  scope: text().notNull(),
  id: text().notNull(),
  step: text().notNull(),
  account: integer(),
  amount: integer().notNull(),
  balance: integer().notNull(),
  version: integer().notNull(),
});

const machine = defineMachine({
  name: 'account',
  table: accounts,
  id: accounts.id,
  scope: accounts.scope,
  state: accounts.status,
  version: accounts.version,
  transitions: { move: { from: ['open'], to: 'open' } },
});

const input = z.object({
  account: z.int(),
  amount: z.int(),
  to: z.int().default(0),
  emit: z.boolean().optional(),
  plant: z.string().optional(),
  parent: z.string().optional(),
});

interface Request {
  input: z.output<typeof input>;
  requestId: string;
  scope: string;
}

interface Charge {
  booking?: number;
}

export const throttles = {
  calls: defineThrottle({ name: 'calls', ...LIMITS.calls }),
  handlers: defineThrottle({ name: 'handlers', ...LIMITS.handlers }),
};

export const CALL_MS = 1500;
const SLOW_MS = 800;
export const common = { input, timeoutMs: 8000, retry: { attempts: 12, baseMs: 50, maxMs: 400 } };
export const entity = ({ account }: Request['input']): string => machine.entity(account);

export async function callProvider(path: string, body: object, timeoutMs = CALL_MS): Promise<Charge> {
  const reply = await post(`${process.env.PROVIDER_URL}/${path}`, { ...body, pid: process.pid }, timeoutMs);
  if (reply.status === 429) throw notSent(new Error('The provider turned the call away.'));
  if (reply.status !== 200) throw new Error(`The provider answered ${reply.status}.`);
  return reply.body;
}

export function sabotage({ plant }: Pick<Request['input'], 'plant'>, attempt?: number): void {
  if (plant === 'reject') throw reject('PLANTED', 'A planted rejection.');
  if (plant === 'throw' || (plant === 'flaky' && attempt === 1)) throw new Error('A planted failure.');
}

async function dawdle({ input, scope, requestId }: Request): Promise<void> {
  if (input.plant === 'slow') await sleep(SLOW_MS);
  if (input.plant === 'hold') await callProvider('hold', { scope, id: requestId }, common.timeoutMs);
}

/** Reads and then writes with no lock of its own, so two requests that overlap on an account break its chain. */
export async function book(
  { client, emit }: Pick<TransactionContext, 'client' | 'emit'>,
  { input, scope, requestId }: Request,
  step: string,
  amount: number,
): Promise<{ balance: number; version: number }> {
  const { rows } = await client.query(
    `insert into effects select scope, $3, $4, id, $5, balance + $5, version + 1
     from accounts where scope = $1 and id = $2 returning balance, version`,
    [scope, input.account, requestId, step, amount],
  );
  const { balance, version } = rows[0];
  const update = 'update accounts set balance = $3, version = $4 where scope = $1 and id = $2';
  await client.query(update, [scope, input.account, balance, version]);
  if (input.emit) emit('booked', { step, version });
  if (balance < 0) throw reject('INSUFFICIENT_FUNDS', 'The balance is too low.');
  return { balance, version };
}

export const transition = defineTransition({
  name: 'transition',
  ...common,
  machine,
  event: 'move',
  id: ({ account }) => account,
  decide({ row, input, requestId, scope, update, insert, emit }) {
    const { account, amount, parent } = input;
    const after = { balance: row.balance + amount, version: row.version + 1 };
    update({ balance: after.balance });
    insert(effects, { scope, id: parent ?? requestId, step: parent ? 'credit' : 'move', account, amount, ...after });
    if (input.emit) emit('booked', { step: 'move', version: after.version });
    if (after.balance < 0) throw reject('INSUFFICIENT_FUNDS', 'The balance is too low.');
    sabotage(input);
    return after;
  },
});

const transfer = defineTransition({
  name: 'transfer',
  ...common,
  rows: {
    from: { machine, event: 'move', id: ({ account }) => account },
    to: { machine, event: 'move', id: ({ to }) => to },
  },
  decide({ rows, input, requestId: id, scope, update, insert, emit }) {
    const move = (name: 'from' | 'to', step: string, amount: number): { balance: number; version: number } => {
      const after = { balance: rows[name].balance + amount, version: rows[name].version + 1 };
      update(name, { balance: after.balance });
      insert(effects, { scope, id, step, account: rows[name].id, amount, ...after });
      return after;
    };
    const after = move('from', 'debit', -input.amount);
    move('to', 'credit', input.amount);
    if (input.emit) emit('booked', { step: 'debit', version: after.version });
    if (after.balance < 0) throw reject('INSUFFICIENT_FUNDS', 'The balance is too low.');
    sabotage(input);
    return after;
  },
});

const movingHandlers = ['handler.plain', 'handler.shared'].map((name) =>
  defineCommand({
    name,
    ...common,
    entity,
    shareTransaction: name === 'handler.shared',
    async handle(context) {
      const { input, attempt } = context;
      const after = await book(context, context, 'move', input.amount);
      await dawdle(context);
      await slip(context, input.plant, attempt);
      sabotage(input, attempt);
      return after;
    },
  }),
);

const handler = defineCommand({
  name: 'handler',
  ...common,
  entity,
  throttle: throttles.handlers,
  handle: (context) =>
    noted(throttles.handlers, context, async () => {
      const { input, requestId, attempt } = context;
      const after = await book(context, context, 'debit', -input.amount);
      const credit = context.submit('credit', transition, {
        account: input.to,
        amount: input.amount,
        parent: requestId,
      });
      if (input.plant === 'forgets-await' && attempt === 1) return after;
      await credit;
      await dawdle(context);
      await slip(context, input.plant, attempt);
      sabotage(input, attempt);
      return after;
    }),
});

type ChargeOptions = Pick<CallOptions<{ scope: string; id: string }, Charge>, 'resendWithinMs' | 'reconcile'>;

function charge(name: string, options: ChargeOptions) {
  return defineWorkflow({
    name,
    ...common,
    entity,
    whenParked: 'skip',
    async handle(request) {
      const { input, scope, requestId, step } = request;
      const { amount } = input;
      // A slow replay keeps its turn idle, and each freeze comes with ten slow keyed workflows of one scope.
      const throttle = input.plant === 'slow' && options.resendWithinMs ? undefined : throttles.calls;
      await dawdle(request);
      await step.transaction('reserve', (own) => book(own, request, 'reserve', -amount));
      await dawdle(request);
      const { booking } = await step.call('charge', {
        ...options,
        request: {
          scope,
          id: requestId,
          amount,
          decline: input.plant === 'decline',
          disputed: input.plant === 'disputed',
        },
        timeoutMs: CALL_MS,
        throttle,
        send: ({ request, idempotencyKey, signal }) =>
          noted(throttle, { scope, signal }, () =>
            callProvider('book', { ...request, key: options.resendWithinMs ? idempotencyKey : undefined }),
          ),
      });
      await dawdle(request);
      if (booking) return { ...(await step.transaction('settle', (own) => book(own, request, 'settle', 0))), booking };
      await step.transaction('release', (own) => book(own, request, 'release', amount));
      throw reject('DECLINED', 'The provider declined.');
    },
  });
}

export const commands = [
  transition,
  transfer,
  handler,
  ...movingHandlers,
  charge('workflow.keyed', { resendWithinMs: 3_600_000 }),
  charge('workflow.lookup', {
    async reconcile({ request, signal }) {
      const value = await noted(throttles.calls, { scope: request.scope, signal }, () => callProvider('find', request));
      return value.booking ? { kind: 'done', value } : { kind: 'absent' };
    },
  }),
  charge('workflow.blind', {}),
];
