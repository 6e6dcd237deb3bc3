import { formatTime, shellWord, table } from '../terminal.js';
import { EXIT } from './exit.js';
import { nextPageHint } from './requests.js';
import type { Session } from './session.js';

interface ListOptions {
  scope?: string;
  name?: string;
  limit: number;
  cursor?: string;
}

export async function listSchedules({ call, report }: Session, options: ListOptions): Promise<number> {
  const { scope, name, limit, cursor } = options;
  const page = await call('schedules.list', { scope, name, limit, cursor });
  const rows = page.items.map(({ name, scope, command, cron, timeZone, lastTick, nextTickAt, problem }) => [
    name,
    scope,
    command,
    cron,
    timeZone,
    lastTick ? `${formatTime(lastTick.scheduledFor)} ${lastTick.status ?? 'expired'}` : 'none',
    formatTime(nextTickAt),
    problem,
  ]);
  const heads = ['SCHEDULE', 'SCOPE', 'COMMAND', 'CRON', 'ZONE', 'LAST TICK', 'NEXT TICK', 'PROBLEM'];
  const none = "No schedule was found. Those in the app's code appear once a worker has started.";
  await report(page, rows.length > 0 ? [...table([heads, ...rows]), ...nextPageHint(page.next)] : [none]);
  return EXIT.ok;
}

export async function fireSchedule(
  { call, report }: Session,
  name: string,
  { scope, note }: { scope?: string; note: string },
): Promise<number> {
  const tick = await call('schedules.fire', { name, scope, note });
  await report(tick, [`Fired ${name}. To see what becomes of it: onceward status ${shellWord(tick.requestId)}`]);
  return EXIT.ok;
}
