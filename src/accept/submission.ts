import type { App } from '../define/app.js';
import type { Command } from '../define/definition.js';
import { validate } from '../define/definition.js';
import type { SubmitOptions } from '../define/once.js';
import type { Clock } from '../flow/clock.js';
import type { OpenedEnvelope } from '../request/envelope.js';
import { checkTime, readTraceparent } from '../request/envelope.js';
import { OncewardError } from '../request/errors.js';
import { fingerprintOf } from '../request/fingerprint.js';
import { type Identity, isName, lineOf } from '../request/identity.js';
import { canonicalJson, checkSize } from '../request/json.js';
import type { NewRequest, Submission } from '../request/stored.js';

export function toSubmission(
  app: App,
  identity: Identity,
  { command, input, runAt, trace }: OpenedEnvelope,
): Submission {
  const text = checkSize('input', canonicalJson(input), app.limits.inputBytes);
  const { scope, requestId } = identity;
  return { scope, requestId, command, input: text, fingerprint: fingerprintOf(command, text), runAt, trace };
}

/** Validates the input and finds its line. A command that this app lacks is left to a worker that has it, at once. */
export async function toNewRequest(app: App, submission: Submission, dueInMs: number): Promise<NewRequest> {
  const { scope, requestId, command: name, input, fingerprint, runAt, trace } = submission;
  const command = app.commands.get(name);
  const entity = command ? (await validate(command, input)).entity : null;
  const line = lineOf(app.name, submission, entity);
  return {
    scope,
    requestId,
    command: name,
    input,
    fingerprint,
    runAt,
    trace,
    line,
    entity,
    entityKnown: command !== undefined,
    dueInMs: command ? dueInMs : 0,
    supersedes: entity !== null && command?.supersedes === true,
  };
}

/** The submission for a call of the library, which names its command by its definition or by its name. */
export function submissionFor(
  app: App,
  identity: Identity,
  command: Command | string,
  input: unknown,
  { runAt, traceparent }: Pick<SubmitOptions, 'runAt' | 'traceparent'>,
  clock: Clock,
): Submission {
  const name = typeof command === 'string' ? command : command?.name;
  if (!isName(name)) throw new OncewardError('UNKNOWN_COMMAND', 'Pass a command of this app, or its name.');
  return toSubmission(app, identity, {
    command: name,
    input,
    runAt: runAt && clock.toDatabaseTime(checkTime('runAt', runAt)),
    trace: readTraceparent(traceparent),
  });
}

export function requireCommand(app: App, name: string): Command {
  const command = app.commands.get(name);
  if (command) return command;
  throw new OncewardError('UNKNOWN_COMMAND', `App ${app.name} has no command named ${name}.`);
}
