import type { Command } from '../define/definition.js';
import { toJsonSchema } from '../define/json-schema.js';
import { PROBLEM_STATUS } from './problem.js';

export function schemaRef(name: string): { $ref: string } {
  return { $ref: `#/components/schemas/${name}` };
}

export function inputName(command: Command): string {
  return `input.${command.name}`;
}

/** The command's input as JSON Schema, fit to stand among the components. */
export function inputSchema(command: Command): object {
  const converted = toJsonSchema(command.input);
  if (!converted) return { description: 'This input is validated, but its schema has no JSON Schema form.' };
  // References start from the schema's own root, which now lies inside the document.
  const root = schemaRef(inputName(command)).$ref;
  return JSON.parse(JSON.stringify({ ...converted, $schema: undefined, $id: undefined }), (key, value) =>
    key === '$ref' && typeof value === 'string' ? value.replace(/^#(?=\/|$)/, root) : value,
  );
}

function object(required: Record<string, object>, optional: Record<string, object> = {}): object {
  return { type: 'object', required: Object.keys(required), properties: { ...required, ...optional } };
}

const text = { type: 'string' };
const integer = { type: 'integer' };

const SUSPENDED = {
  description: 'Present while a workflow waits. Its status is queued then.',
  oneOf: [
    object({ for: { ...text, enum: ['time', 'signal'] }, step: text, until: { ...text, format: 'date-time' } }),
    object({
      for: { ...text, const: 'children' },
      step: text,
      until: { type: 'null' },
      children: object({ total: integer, finished: integer }),
    }),
  ],
};

export const SHARED_SCHEMAS = {
  Request: object(
    {
      request_id: text,
      command: text,
      status: { type: 'string', enum: ['queued', 'running', 'parked', 'succeeded', 'rejected', 'cancelled'] },
      final: { type: 'boolean' },
      result: { description: 'What the command returned; null until it has succeeded.' },
      error: { oneOf: [object({ code: text, message: text, details: {} }), { type: 'null' }] },
      reason: { type: ['string', 'null'], enum: ['exhausted', 'in_doubt', 'unhandled', null] },
      attempts: { type: 'integer' },
      created_at: { type: 'string', format: 'date-time' },
      finished_at: { type: ['string', 'null'], format: 'date-time' },
    },
    {
      suspended: SUSPENDED,
      progress: { description: 'The last value that a workflow gave to step.progress, if any.' },
    },
  ),
  Problem: object(
    { title: text, status: { type: 'integer' }, code: { ...text, enum: Object.keys(PROBLEM_STATUS) }, detail: text },
    {
      fields: { type: 'array', items: object({ field: text, message: text }) },
      quarantined: { type: 'boolean', description: 'The refusal was given earlier, to a message from a queue.' },
      request: schemaRef('Request'),
    },
  ),
};
