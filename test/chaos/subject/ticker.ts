import { defineCommand, defineSchedule } from 'onceward';
import { z } from 'zod';
import { common } from './commands.js';
import { EVERY_SECOND } from './limits.js';

/** Notes its time in the table `ticks`, which has no key. */
export const tick = defineCommand({
  name: 'tick',
  ...common,
  input: z.null(),
  async handle({ client, scheduledFor }) {
    const now = `date_part('epoch', clock_timestamp()) * 1000`;
    await client.query(`insert into ticks values ($1, ${now})`, [scheduledFor?.getTime()]);
  },
});

export const ticker = defineSchedule({
  name: 'ticker',
  cron: EVERY_SECOND.cron,
  timeZone: 'UTC',
  scope: 'acme',
  missed: 'all',
  command: tick,
  input: null,
});
