// An app whose one command notes each tick in a table that has no key, so a tick that ran twice would show.
import { defineCommand, type Once } from 'onceward';
import { z } from 'zod';
import type { Servers } from '../harness/suite.js';
import { connectTo } from './onceward.js';

export const CREATE_TICKS = 'create table ticks (scope text, scheduled_for timestamptz)';

export const noteTick = defineCommand({
  name: 'tick.note',
  input: z.null(),
  async handle({ client, scope, scheduledFor }) {
    await client.query('insert into ticks values ($1, $2)', [scope, scheduledFor]);
  },
});

export function connectTicking(servers: Servers): Promise<Once> {
  return connectTo(servers, { commands: [noteTick] });
}
