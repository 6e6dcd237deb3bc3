import { hash } from 'node:crypto';
import { brand, hasBrand } from '../request/brand.js';
import { fieldRefusal, invalidInput, OncewardError, SetupError } from '../request/errors.js';
import { checkScope, isName, NAME_RULE } from '../request/identity.js';
import { canonicalJson, checkSize } from '../request/json.js';
import { Calendar } from './calendar.js';
import { type Command, type InputOf, refusalOf } from './definition.js';

const MISSED = ['latest', 'all', 'skip'] as const;
const OVERLAP = ['allow', 'skip'] as const;

export interface ScheduleTiming {
  /** Five fields, or six with the seconds first. */
  cron: string;
  /** An IANA name, such as `Europe/Berlin`. Default `UTC`. */
  timeZone?: string | undefined;
  /** Which of the ticks that no worker recorded in time still run: the `latest` (default), `all` up to 100, or none. */
  missed?: (typeof MISSED)[number] | undefined;
  /** With `skip`, a tick is left out while the last is still queued or running. Default `allow`. */
  overlap?: (typeof OVERLAP)[number] | undefined;
}

export interface ScheduleOptions<Of extends Command = Command> extends ScheduleTiming {
  /** The name is part of each tick's id, so keep it stable. */
  name: string;
  /** The scope of the schedule and of its ticks. Each scope has names of its own. */
  scope?: string | undefined;
  command: Of;
  input: InputOf<Of>;
}

/** A schedule from `defineSchedule`. */
export interface Schedule {
  readonly name: string;
  readonly scope: string;
  readonly cron: string;
  readonly timeZone: string;
  readonly missed: (typeof MISSED)[number];
  readonly overlap: (typeof OVERLAP)[number];
  /** The command's name. */
  readonly command: string;
  /** The input, as JSON text. */
  readonly input: string;
}

type AnyOptions = Omit<ScheduleOptions, 'command'> & { command: Command | string };

/** What of an app a schedule has to fit. */
interface Host {
  name: string;
  commands: ReadonlyMap<string, Command>;
  requireScope: boolean;
  limits: { inputBytes: number };
}

/** Sends a command at the times of a cron expression. List it in the app's `schedules`. */
export function defineSchedule<Of extends Command>(options: ScheduleOptions<Of>): Schedule {
  try {
    const schedule = readSchedule(options);
    if (typeof options.command === 'object') checkInputNow(options.command, schedule);
    return brand(schedule, 'schedule');
  } catch (error) {
    throw asSetupError(options?.name, error);
  }
}

/** Checks all that does not depend on the app, and fills in the defaults. */
export function readSchedule(options: AnyOptions): Schedule {
  const { name, cron, timeZone = 'UTC', missed = 'latest', overlap = 'allow' } = options ?? {};
  const check = (holds: boolean, field: string, message: string): void => {
    if (!holds) throw invalidInput([{ field, message }]);
  };
  check(isName(name), 'name', `must be ${NAME_RULE}`);
  const command = typeof options.command === 'string' ? options.command : options.command?.name;
  check(isName(command), 'command', 'must be a command of the app');
  check(MISSED.includes(missed), 'missed', `must be one of ${MISSED.join(', ')}`);
  check(OVERLAP.includes(overlap), 'overlap', `must be one of ${OVERLAP.join(', ')}`);
  // A misspelt zone option would otherwise leave the schedule in UTC, and nobody would be told.
  for (const field of ['timezone', 'tz']) check(!(field in options), field, 'is spelt timeZone');
  new Calendar({ cron, timeZone });
  const scope = checkScope(options.scope, false);
  return { name, scope, cron, timeZone, missed, overlap, command, input: canonicalJson(options.input) };
}

/** Checks that the app could take the schedule's ticks, but for their schema, and gives their command. */
export function commandOf(app: Host, schedule: Schedule): Command {
  checkScope(schedule.scope, app.requireScope);
  checkSize('input', schedule.input, app.limits.inputBytes);
  const command = app.commands.get(schedule.command);
  if (command) return command;
  throw new OncewardError('UNKNOWN_COMMAND', `App ${app.name} has no command named ${schedule.command}.`);
}

export function checkSchedules(app: Host, schedules: readonly Schedule[]): void {
  const seen = new Set<string>();
  for (const schedule of schedules) {
    if (!hasBrand(schedule, 'schedule')) {
      throw new SetupError(`Each schedule of app ${app.name} must come from defineSchedule.`);
    }
    const key = `${schedule.name} ${schedule.scope}`;
    if (seen.has(key)) throw new SetupError(`App ${app.name} has two schedules named ${schedule.name} in one scope.`);
    seen.add(key);
    try {
      checkInputNow(commandOf(app, schedule), schedule);
    } catch (error) {
      throw asSetupError(schedule.name, error);
    }
  }
}

/** Tells the definitions of two releases apart. It holds a colon, so it is never the name of a command. */
export function digestOf({ name, scope, cron, timeZone, missed, overlap, command, input }: Schedule): string {
  const parts = [name, scope, cron, timeZone, missed, overlap, command, input];
  return `sha256:${hash('sha256', JSON.stringify(parts), 'base64url')}`;
}

/** Puts the schedule's name into a refusal. */
export function naming(name: unknown, error: unknown): unknown {
  if (!(error instanceof OncewardError)) return error;
  const lead = `The schedule${isName(name) ? ` ${name}` : ''} is not valid.`;
  return error.fields.length > 0
    ? fieldRefusal(error.code, lead, error.fields)
    : new OncewardError(error.code, `${lead} ${error.message}`);
}

/** Makes the fields of a schema's refusal into fields of the schedule. */
export function inInput(error: unknown): unknown {
  if (!(error instanceof OncewardError && error.fields.length > 0)) return error;
  return invalidInput(error.fields.map(({ field, message }) => ({ field: `input${field && '.'}${field}`, message })));
}

export function asSetupError(name: unknown, error: unknown): unknown {
  return error instanceof OncewardError ? new SetupError((naming(name, error) as Error).message) : error;
}

/** A schema that answers with a promise cannot be waited for here. A worker checks those when it starts. */
function checkInputNow(command: Command, { input }: Schedule): void {
  const checked = command.input['~standard'].validate(JSON.parse(input));
  if ('then' in checked) checked.then(undefined, () => undefined);
  else if (checked.issues) throw inInput(refusalOf(checked.issues, JSON.parse(input)));
}
