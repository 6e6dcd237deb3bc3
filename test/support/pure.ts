import { integer, pgTable, text } from 'drizzle-orm/pg-core';
import { z } from 'zod';
import { defineCommand } from '../../src/define/command.js';
import type { CommonOptions } from '../../src/define/definition.js';
import { defineMachine } from '../../src/define/machine.js';
import { defineTransition } from '../../src/define/transition.js';
import { defineWorkflow } from '../../src/define/workflow.js';
import type { PendingRequest } from '../../src/request/stored.js';

// Commands and rows for the unit tests, which import from src and need no build.

const input = z.string();
type Options = Partial<CommonOptions<string, typeof input>> & { concurrency?: number };

const doors = pgTable('doors', { id: text().primaryKey(), state: text().notNull(), version: integer().notNull() });
const machine = defineMachine({
  name: 'door',
  table: doors,
  id: doors.id,
  state: doors.state,
  version: doors.version,
  transitions: { knock: { from: ['shut'], to: 'shut' } },
});

export const handler = (name: string, options: Options = {}) =>
  defineCommand({ name, input, handle: () => null, ...options });

export const workflow = (name: string, options: Options = {}) =>
  defineWorkflow({ name, input, handle: () => null, ...options });

export const transition = (name: string) =>
  defineTransition({ name, input, machine, event: 'knock', id: (id) => id, decide: () => null });

/** A request that is queued and ready, and has never run. */
export function pending(differences: Partial<PendingRequest> = {}): PendingRequest {
  return {
    seq: '1',
    line: '1',
    scope: '',
    requestId: 'request-1',
    command: 'pay',
    entity: null,
    entityKnown: true,
    input: '""',
    status: 'queued',
    reason: null,
    fence: 'first-fence',
    attempts: 0,
    crashes: 0,
    interruptions: 0,
    nowMs: 0,
    workflowState: null,
    abandons: 0,
    readyInMs: 0,
    dueInMs: 0,
    ageMs: 0,
    readAt: 0,
    begun: false,
    trace: null,
    throttledBy: null,
    paused: false,
    ...differences,
  };
}
