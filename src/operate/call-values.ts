import type { Queryable } from '../adapters/postgres/driver.js';
import type { Postgres } from '../adapters/postgres/postgres.js';
import type { App } from '../define/app.js';
import { parseWith } from '../define/definition.js';
import { toJsonSchema } from '../define/json-schema.js';
import { hasSteps } from '../define/kinds.js';
import type { WorkflowExecutor } from '../execute/workflow/executor.js';
import type { StoredStep } from '../execute/workflow/step.js';
import { fieldRefusal, OncewardError } from '../request/errors.js';
import type { Identity } from '../request/identity.js';
import type { PendingRequest } from '../request/stored.js';
import { LOCK_TIMEOUT_MS, lockRequest } from './locked-request.js';

/** Throws a refusal, by field, if the value does not fit the schema of a call. `value` is JSON text. */
export type CheckCallValue = (
  transaction: Queryable,
  request: PendingRequest,
  steps: StoredStep[],
  call: StoredStep,
  value: string,
) => Promise<void>;

/** A process that lacks the workflow cannot check. The worker then parks the request if the value does not fit. */
export function callValueCheck(app: App, workflows: Pick<WorkflowExecutor, 'findValueSchema'>): CheckCallValue {
  return async (transaction, request, steps, call, value) => {
    const command = app.commands.get(request.command);
    if (!call.checksValue || !command || !hasSteps(command)) return;
    const schema = await workflows.findValueSchema(transaction, { request, command }, steps, call.name);
    if (!schema) return;
    await parseWith(schema, value).catch((error: unknown) => {
      throw error instanceof OncewardError
        ? fieldRefusal('INVALID_INPUT', 'The value does not fit the call.', error.fields)
        : error;
    });
  };
}

/** The JSON Schema of a call's value. It gives null if the call has none, or if this process lacks the workflow. */
export function describeCallValue(
  app: App,
  postgres: Postgres,
  workflows: Pick<WorkflowExecutor, 'findValueSchema'>,
  identity: Identity,
  step: string,
): Promise<Record<string, unknown> | null> {
  return postgres.transaction({ lockTimeoutMs: LOCK_TIMEOUT_MS }, async (session) => {
    const { request, steps } = await lockRequest(session, app, identity);
    const command = request && app.commands.get(request.command);
    if (!request || !command || !steps.some(({ name, checksValue }) => name === step && checksValue)) return null;
    const schema = hasSteps(command)
      ? await workflows.findValueSchema(session, { request, command }, steps, step)
      : undefined;
    return (schema && toJsonSchema(schema)) ?? null;
  });
}
