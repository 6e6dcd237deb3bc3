import { integer, pgTable, text } from 'drizzle-orm/pg-core';
import { defineCommand, defineMachine, defineTransition, defineWorkflow } from 'onceward';
import { z } from 'zod';

const cards = pgTable('cards', {
  id: text().primaryKey(),
  status: text().$type<'active'>().notNull(),
  balance: integer().notNull(),
  version: integer().notNull(),
});
const charges = pgTable('charges', { card: text().notNull(), amount: integer().notNull() });

export const issue = defineCommand({
  name: 'issue',
  input: z.object({ id: z.string(), balance: z.int() }),
  async handle({ input, tx }) {
    await tx.insert(cards).values({ ...input, status: 'active', version: 0 });
  },
});

export const charge = defineTransition({
  name: 'charge',
  input: z.object({ card: z.string(), amount: z.int().positive() }),
  machine: defineMachine({
    name: 'card',
    table: cards,
    id: cards.id,
    state: cards.status,
    version: cards.version,
    transitions: { charge: { from: ['active'], to: 'active' } },
  }),
  event: 'charge',
  id: (input) => input.card,
  decide({ row, input, update, insert }) {
    update({ balance: row.balance - input.amount });
    insert(charges, input);
  },
});

export const statement = defineWorkflow({
  name: 'statement',
  input: z.null(),
  handle: ({ step }) => step.transaction('read', ({ tx }) => tx.select().from(charges)),
});
