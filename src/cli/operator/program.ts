import { type Command, InvalidArgumentError, Option } from 'commander';
import { escapeControls } from '../terminal.js';
import { act, actOnSome, reschedule, resolve } from './actions.js';
import { pageSize, pastTime, waitInMs } from './arguments.js';
import { showBacklog } from './backlog.js';
import { doctor, listSinks, purge, skipEvent } from './maintenance.js';
import { listPauses, pauseWork, resumeWork } from './pauses.js';
import { admit, discard, listEntries, showEntry } from './quarantine.js';
import { list, status } from './requests.js';
import { fireSchedule, listSchedules } from './schedules.js';
import { operate } from './session.js';
import { submit } from './submit.js';

const SCOPE = "the request's scope (default: the only one that has this id)";
const WAIT = 'wait up to this long, 60 at most, until it is final or parked';

function operatorCommand(parent: Command, usage: string, description: string, isDefault = false): Command {
  return parent
    .command(usage, { isDefault })
    .description(description)
    .option('--app <APP>', "the app's module, to work on DATABASE_URL (default: ONCEWARD_APP)")
    .addOption(new Option('--url <URL>', 'an admin port (default: ONCEWARD_ADMIN_URL)').conflicts('app'))
    .option('--json', 'print JSON, one value a line')
    .configureOutput({ outputError });
}

/**
 * Reports a wrong argument. It looks for `--json` in the raw arguments, because parsing may have stopped before that
 * flag.
 */
function outputError(text: string, write: (text: string) => void): void {
  const error = { code: 'CANNOT_RUN', detail: text.replace(/^error: /, '').trim() };
  if (process.argv.includes('--json')) process.stdout.write(`${escapeControls(JSON.stringify({ error }))}\n`);
  write(text);
}

function commandWithNote(parent: Command, usage: string, description: string): Command {
  return operatorCommand(parent, usage, description).requiredOption(
    '-m, --note <TEXT>',
    'why, for the history',
    (text) => {
      if (text.trim() === '') throw new InvalidArgumentError('It must say why.');
      return text;
    },
  );
}

function withRevision(command: Command): Command {
  return command.option('--if-revision <REVISION>', 'only if the request is still as "status" showed it');
}

function withFilters(command: Command): Command {
  return command
    .option('--command <NAME>', 'only of this command')
    .option('--entity <ENTITY>', 'only of this entity, such as order:A-1')
    .addOption(new Option('--reason <REASON>', 'only parked for this').choices(['exhausted', 'in_doubt', 'unhandled']))
    .option('--since <TIME>', 'created since: an age such as 2h, a day, or a time with its offset', pastTime)
    .option('--until <TIME>', 'created before', pastTime);
}

function withBulk(command: Command): Command {
  return withFilters(withRevision(command))
    .option('--scope <SCOPE>', `${SCOPE}; with --all, only of this scope`)
    .option('--all', 'all that fit the filters, oldest first, but none that is in doubt or kept parked')
    .option('--dry-run', 'with --all, only count and show them')
    .addOption(new Option('--resume <ID>', 'with --all, go on with a run that was stopped').conflicts('dryRun'));
}

function withPaging(command: Command): Command {
  return command
    .option('--limit <N>', 'how many, 1000 at most', pageSize, 50)
    .option('--cursor <CURSOR>', 'go on where a page ended');
}

export function addOperatorCommands(program: Command): void {
  program.commandsGroup('Operating:');
  operatorCommand(program, 'status <ID>', 'tell what became of a request, or why it waits')
    .option('--scope <SCOPE>', SCOPE)
    .option('--wait <SECONDS>', WAIT, waitInMs)
    .action((id, options) => operate(options, (session) => status(session, id, options)));
  withPaging(withFilters(operatorCommand(program, 'list', 'list requests, newest first')))
    .option('--id <ID>', 'only with this request_id')
    .option('--scope <SCOPE>', 'only of this scope')
    .option('--kept', 'only those that someone has kept parked')
    .option('--suspended', 'only workflows that wait for a time, a signal or children')
    .option('--no-suspended', 'leave such workflows out')
    .addOption(
      new Option('--status <STATUS>', 'only in this status').choices([
        'queued',
        'running',
        'parked',
        'succeeded',
        'rejected',
        'cancelled',
      ]),
    )
    .action((options) => operate(options, (session) => list(session, options)));
  operatorCommand(program, 'backlog', 'show the largest backlogs by scope, the throttles and the pauses').action(
    (options) => operate(options, showBacklog),
  );
  operatorCommand(program, 'submit', 'submit a file of envelopes, or one command')
    .argument('<FILE|COMMAND>', "a JSON Lines file, or - for stdin; with --id, a command's name")
    .argument('[INPUT]', "the command's input, as JSON")
    .option('--id <ID>', "the command's request_id")
    .option('--scope <SCOPE>', 'the scope of the command, or of lines that name none')
    .option('--run-at <TIME>', 'run the command no earlier than this, such as 2030-01-05T10:00:00Z')
    .option('--wait <SECONDS>', WAIT, waitInMs)
    .action((what, input, options) => operate(options, (session) => submit(session, what, input, options)));
  addActions(program);
  addPauses(program);
  addQuarantine(program.command('quarantine').description('list, show, admit or discard refused messages'));
  addSchedules(program.command('schedules').description('list schedules with their last and next ticks, or fire one'));
  addSinks(program.command('sinks').description('list sinks and their failing events, or skip one'));
  operatorCommand(program, 'purge', "remove what has outlived the app's retention").action((options) =>
    operate(options, purge),
  );
  operatorCommand(program, 'doctor', 'check the servers, the schema and stuck work')
    .option('--strict', 'count warnings as faults')
    .action((options) => operate(options, (session) => doctor(session, options)));
}

function addActions(program: Command): void {
  withBulk(commandWithNote(program, 'redrive [ID...]', 'give parked requests a fresh set of attempts')).action(
    (ids, options) => operate(options, (session) => actOnSome(session, 'redrive', ids, options)),
  );
  withRevision(commandWithNote(program, 'wake <ID...>', 'let requests that have deferred themselves run now'))
    .option('--scope <SCOPE>', SCOPE)
    .action((ids, options) => operate(options, (session) => act(session, 'wake', ids, options)));
  withRevision(commandWithNote(program, 'reschedule <ID>', 'move a request that has not begun to another time'))
    .option('--scope <SCOPE>', SCOPE)
    .requiredOption('--run-at <TIME>', 'run it no earlier than this, such as 2030-01-05T10:00:00Z')
    .action((id, options) => operate(options, (session) => reschedule(session, id, options)));
  withBulk(
    commandWithNote(program, 'cancel [ID...]', 'withdraw requests that have had no effect, or end cancellable waits'),
  )
    .addOption(
      new Option('--status <STATUS>', 'with --all, which to cancel (default: parked)').choices(['parked', 'queued']),
    )
    .option('--yes', 'with --all, go ahead; without it, only the preview is shown')
    .action((ids, options) => operate(options, (session) => actOnSome(session, 'cancel', ids, options)));
  withRevision(
    commandWithNote(
      program,
      'abandon <ID...>',
      'give up on parked requests or waiting workflows, and run their clean-up',
    ),
  )
    .option('--scope <SCOPE>', SCOPE)
    .action((ids, options) => operate(options, (session) => act(session, 'abandon', ids, options)));
  withRevision(commandWithNote(program, 'resolve <ID>', 'say what became of a call in doubt'))
    .option('--scope <SCOPE>', SCOPE)
    .option('--step <NAME>', 'the call (default: the only one in doubt)')
    .option('--done <JSON>', 'it happened, and would have returned this')
    .addOption(new Option('--absent', 'it did not happen, so it is sent again').conflicts('done'))
    .option('--no-resume', 'leave the request parked, to be abandoned')
    .addOption(new Option('--correct', 'replace the value of --step; needs --if-revision').conflicts('absent'))
    .action((id, options) => operate(options, (session) => resolve(session, id, options)));
}

function addPauses(program: Command): void {
  const withTarget = (command: Command): Command =>
    command
      .option('--command <NAME>', 'this command (default: every command)')
      .option('--scope <SCOPE>', "this scope, which may be '' (default: every scope)");
  withTarget(commandWithNote(program, 'pause', "keep a command's or a scope's requests from starting")).action(
    (options) => operate(options, (session) => pauseWork(session, options)),
  );
  withTarget(commandWithNote(program, 'resume', 'end a pause')).action((options) =>
    operate(options, (session) => resumeWork(session, options)),
  );
  withPaging(operatorCommand(program, 'pauses', 'list the pauses that are in force'))
    .option('--log', 'list each pause and resume instead')
    .action((options) => operate(options, (session) => listPauses(session, options)));
}

function addQuarantine(quarantine: Command): void {
  withPaging(operatorCommand(quarantine, 'list', 'list entries, newest first', true))
    .addOption(
      new Option('--state <STATE>', 'which entries').choices(['waiting', 'admitted', 'discarded']).default('waiting'),
    )
    .action((options) => operate(options, (session) => listEntries(session, options)));
  operatorCommand(quarantine, 'show <ENTRY>', 'show an entry with its body').action((id, options) =>
    operate(options, (session) => showEntry(session, id)),
  );
  commandWithNote(quarantine, 'admit <ENTRY>', 'admit the message again, after a fix')
    .option('--envelope <JSON>', 'admit this in its place')
    .action((id, options) => operate(options, (session) => admit(session, id, options)));
  commandWithNote(quarantine, 'discard <ENTRY>', 'close the entry').action((id, options) =>
    operate(options, (session) => discard(session, id, options.note)),
  );
}

function addSchedules(schedules: Command): void {
  withPaging(operatorCommand(schedules, 'list', 'list schedules, newest first', true))
    .option('--scope <SCOPE>', 'only of this scope')
    .option('--name <NAME>', 'only with this name')
    .action((options) => operate(options, (session) => listSchedules(session, options)));
  commandWithNote(schedules, 'fire <NAME>', 'send one more tick now')
    .option('--scope <SCOPE>', "the schedule's scope")
    .action((name, options) => operate(options, (session) => fireSchedule(session, name, options)));
}

function addSinks(sinks: Command): void {
  operatorCommand(sinks, 'list', 'list sinks and their failing events', true).action((options) =>
    operate(options, listSinks),
  );
  withRevision(
    commandWithNote(sinks, 'skip <SINK> <EVENT>', 'give up on a failing event, so that those behind it go on'),
  ).action((sink, event, options) => operate(options, (session) => skipEvent(session, sink, event, options)));
}
