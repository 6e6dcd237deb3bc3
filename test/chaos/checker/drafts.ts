import { groupBy, type Intent, isFinal, keyOf, type Report } from './evidence.js';

/** Of a document's two drafts the later runs, once it is moved. The earlier runs only if it was moved before that came. */
export function checkDrafts(intents: Intent[], report: Report): void {
  const drafts = intents.filter(({ kind }) => kind === 'draft');
  for (const versions of groupBy(drafts, ({ scope, input }) => `${scope}/${input.document}`).values()) {
    const [earlier, later] = versions.toSorted((a, b) => a.sentAt - b.sentAt);
    if (!earlier || !later) continue;
    const mayRun = (earlier.movedAt ?? Number.POSITIVE_INFINITY) < later.acceptedAt;
    if (!mayRun && earlier.answers.at(-1)?.status === 'succeeded')
      report('supersedes', keyOf(earlier), `ran after ${later.id} had replaced it`);
    if (later.answers.at(-1)?.status === 'cancelled')
      report('supersedes', keyOf(later), 'was the latest, and was cancelled');
    else if (later.answers.some(({ status, heardAt }) => isFinal(status) && heardAt < (later.movedAt ?? 0)))
      report('ran-early', keyOf(later), 'had ended before it was moved to the present');
  }
}
