import type { BulkRun, Evidence, Report } from './evidence.js';

/** All who run one bulk action get one account, and the accounts add up to what became of the requests. */
export function checkBulk({ bulkRuns, intents }: Evidence, report: Report): void {
  for (const { id, done } of bulkRuns) {
    if (done.some((count) => typeof count !== 'number' || count !== done[0]))
      report('bulk-account', id, `those who ran it were told [${done}]`);
  }
  const claimed = (wanted: BulkRun['action']): number =>
    bulkRuns.reduce((sum, { action, done }) => sum + (action === wanted ? Number(done[0]) : 0), 0);
  const ended = (wanted: string): number =>
    intents.filter(({ kind, answers }) => `${kind} ${answers.at(-1)?.status}` === wanted).length;
  const [cancelled, succeeded] = [ended('bulk.cancelled cancelled'), ended('bulk.redriven succeeded')];
  if (claimed('cancel') !== cancelled)
    report('bulk-account', 'cancels', `they claim ${claimed('cancel')}, and ${cancelled} were cancelled`);
  // A request that is redriven before its cause is mended parks again.
  if (claimed('redrive') < succeeded)
    report('bulk-account', 'redrives', `they claim ${claimed('redrive')}, and ${succeeded} left their parking`);
}
