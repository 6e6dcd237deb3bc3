import { randomUUID } from 'node:crypto';
import type { Answer } from '../../http/admin/operations.js';
import { describeAccount, describeLeftOut } from '../../request/action-outcome.js';
import { SetupError } from '../../request/errors.js';
import { formatTime, table } from '../terminal.js';
import { nameOf, statusOf } from './describe-request.js';
import { EXIT } from './exit.js';
import type { Filter } from './requests.js';
import type { Session } from './session.js';

type Action = 'redrive' | 'cancel';

export interface BulkOptions extends Filter {
  note: string;
  dryRun?: true;
  yes?: true;
  resume?: string;
}

// With more than this, people are shown the progress in place of each request.
const MOST_NAMED = 100;

function describePreview(action: Action, preview: Answer<'bulk.preview'>): string[] {
  const { count, more, scopes, scopeCount, first, leftOut } = preview;
  const omissions = describeLeftOut(leftOut).map((line) =>
    line.replace('parked.', 'parked. See "onceward list --kept".'),
  );
  if (count === 0)
    return omissions.length > 0 ? omissions : [`No ${action === 'redrive' ? 'parked ' : ''}request matches.`];
  const named = scopes.map(({ scope, count }) => `${JSON.stringify(scope)} (${count})`).join(', ');
  return [
    `To ${action}: ${more ? 'at least ' : ''}${count}. Scopes: ${named}${scopeCount > scopes.length ? `, and ${scopeCount - scopes.length} more` : ''}.`,
    ...omissions,
    ...table([
      ['FIRST', 'SCOPE', 'COMMAND', 'CREATED'],
      ...first.map(({ requestId, scope, command, createdAt }) => [requestId, scope, command, formatTime(createdAt)]),
    ]),
  ];
}

/** Acts on all that match, a step at a time. Ctrl-C stops it after the step that is under way. */
export async function actOnAll(session: Session, action: Action, options: BulkOptions): Promise<number> {
  const { status, scope, command, entity, reason, since, until, note, resume } = options;
  const target = { action, filter: { status, scope, command, entity, reason, since, until } };
  const say = (lines: string[]): Promise<void> => (session.json ? Promise.resolve() : session.report(null, lines));
  const preview = resume === undefined ? await session.call('bulk.preview', target) : undefined;
  // A cancel cannot be undone, so it is only shown until it is asked for twice.
  if (preview && (options.dryRun || (action === 'cancel' && !options.yes))) {
    const hint = preview.count > 0 && !options.dryRun ? ['Nothing was cancelled. Add --yes to go ahead.'] : [];
    await session.report(preview, [...describePreview(action, preview), ...hint]);
    return hint.length > 0 ? EXIT.refused : EXIT.ok;
  }
  if (preview) await say(describePreview(action, preview));
  if (preview?.count === 0) return EXIT.ok;

  // The id holds all that a later run needs to go on: the time of the preview, and the times that ages stood for.
  const times = preview && [preview.asOf, since, until].map((time) => (time ? Date.parse(time) : ''));
  const id = resume ?? [randomUUID().slice(0, 8), ...(times ?? [])].join('_');
  const [asOf, from, to] = (/^\w{8}_(\d{1,15})_(\d{0,15})_(\d{0,15})$/.exec(id)?.slice(1) ?? []).map((ms) =>
    ms ? new Date(Number(ms)).toISOString() : undefined,
  );
  if (!asOf) throw new SetupError('--resume takes the id that an earlier run has printed.');
  const goOn = `To go on, run the same command with --resume ${id}`;
  const stopping = new AbortController();
  const stop = (): void => stopping.abort();
  process.once('SIGINT', stop);
  try {
    for (;;) {
      const body = { action, filter: { ...target.filter, since: from, until: to }, id, asOf, note };
      const step = await session.call('bulk.step', body).catch(async (error: unknown) => {
        await say([`The last step may or may not have been taken. ${goOn}`]);
        throw error;
      });
      const count = preview?.more ? undefined : preview?.count;
      if (session.json || (count ?? Number.POSITIVE_INFINITY) <= MOST_NAMED) {
        const done = action === 'redrive' ? 'Redrove' : 'Cancelled';
        for (const each of step.requests)
          await session.report(each, [`${done} ${nameOf(each)}. It is ${statusOf(each)}.`]);
      } else if (!step.finished) await say([`So far: ${step.done}.`]);
      if (!step.finished && !stopping.signal.aborted) continue;
      await say([describeAccount(action, step, count), ...(step.finished ? [] : [goOn])]);
      return step.finished && step.passedOver.busy === 0 ? EXIT.ok : EXIT.refused;
    }
  } finally {
    process.off('SIGINT', stop);
  }
}
