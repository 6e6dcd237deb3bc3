import { type Check, fail, ok, warn } from '../../define/checks.js';
import type { Standing } from '../../define/overview.js';
import type { ParkReason } from '../../request/record.js';

const STUCK_MS = 300_000;

const PARKED: Record<ParkReason, [what: string, remedy: string]> = {
  in_doubt: ['with an outside call in doubt', 'ask the provider, and run "onceward resolve ID"'],
  exhausted: ['out of attempts', 'fix the cause, and run "onceward redrive ID"'],
  unhandled: ['that no worker can run', 'deploy the command and redrive them, or cancel them'],
};

/** Looks for work that will not move by itself. */
export function checkWork(state: Standing, commands: string[]): Check[] {
  const { quarantined, sinks } = state;
  const failing = sinks.filter((sink) => sink.failing.length > 0).map(({ name }) => name);
  return [
    checkWorkers(state, commands),
    checkBacklog(state),
    ...describeSuspended(state),
    ...describeThrottled(state),
    ...checkPauses(state),
    ...checkParked(state),
    quarantined > 0
      ? warn(
          'quarantine',
          `Messages in quarantine: ${quarantined}.`,
          'Run "onceward quarantine", then admit or discard each.',
        )
      : ok('quarantine', 'It is empty.'),
    failing.length > 0
      ? warn(
          'sinks',
          `Events fail at ${failing.join(', ')}.`,
          'Run "onceward sinks". Mend the receiver, or skip the event.',
        )
      : ok('sinks', 'No event is failing.'),
  ];
}

function checkWorkers({ workers, backlog, running, lost, scheduled, throttled }: Standing, commands: string[]): Check {
  const remedy = 'Start "onceward work APP" with this release of the app.';
  // A suspended workflow needs no worker until its wait is over, and is then part of the backlog.
  const waiting = backlog.count + running + lost + scheduled + throttled.count;
  if (workers.length === 0 && commands.length > 0) {
    if (waiting === 0) return warn('workers', 'No worker is live, and no request needs one yet.', remedy);
    return fail('workers', `No worker is live. Unfinished requests: ${waiting}.`, remedy);
  }
  const lacking = commands.filter((command) => !workers.some((worker) => worker.commands.includes(command)));
  if (lacking.length > 0) return warn('workers', `No live worker has ${lacking.join(', ')}.`, remedy);
  return ok('workers', `Live workers: ${workers.length}.`);
}

function checkBacklog({ at, backlog: { count, oldestAt }, backlogEstimated }: Standing): Check {
  if (!oldestAt) return ok('backlog', 'No request is waiting to run.');
  const ageMs = Number(at) - Number(oldestAt);
  const detail = `Requests waiting to run: ${backlogEstimated ? 'about ' : ''}${count}, the oldest for ${Math.floor(ageMs / 1000)} s.`;
  if (ageMs < STUCK_MS) return ok('backlog', detail);
  const remedy =
    'Run "onceward list --status queued --no-suspended", then "onceward status ID" to see what holds one up. If nothing does, add workers.';
  return fail('backlog', detail, remedy);
}

/** Waiting is what these workflows are meant to do, so no number of them is a fault. */
function describeSuspended({ suspended, behindSuspended, estimated }: Standing): Check[] {
  const count = suspended.time + suspended.signal + suspended.children;
  if (count === 0) return [];
  const about = estimated ? 'about ' : '';
  return [ok('suspended', `Workflows that wait: ${about}${count}. Requests behind them: ${behindSuspended}.`)];
}

function describeThrottled({ throttled: { count, estimated } }: Standing): Check[] {
  return count > 0 ? [ok('throttles', `Requests that wait for a turn: ${estimated ? 'about ' : ''}${count}.`)] : [];
}

/** No alert counts paused requests, so a pause that was forgotten shows only here. */
function checkPauses({ pauses, paused: { count, estimated } }: Standing): Check[] {
  if (pauses.total === 0) return [];
  const detail = `Pauses in force: ${pauses.total}. Requests that they hold: ${estimated ? 'about ' : ''}${count}.`;
  return [warn('pauses', detail, 'Run "onceward backlog" to see them, and "onceward resume" to end one.')];
}

function checkParked({ parked }: Standing): Check[] {
  const found = (Object.keys(PARKED) as ParkReason[]).filter((reason) => parked[reason] > 0);
  if (found.length === 0) return [ok('parked', 'No request is parked.')];
  return found.map((reason) => {
    const [what, remedy] = PARKED[reason];
    return warn(
      `parked.${reason}`,
      `Requests ${what}: ${parked[reason]}.`,
      `Run "onceward list --reason ${reason}", ${remedy}.`,
    );
  });
}
