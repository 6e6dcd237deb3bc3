import type { Status } from './record.js';

/**
 * What a cancel or an abandon that was accepted has done to a workflow that is not final yet. The CLI and the dashboard
 * both say it, so that neither calls a request cancelled when only its wait was.
 */
export function whatFollows(action: 'cancel' | 'abandon', status: Status): string {
  if (status === 'parked') return 'The request is parked, and goes on once it is redriven.';
  const code = action === 'cancel' ? 'CANCELLED' : 'ABANDONED';
  return `The workflow gets the rejection ${code}, and its own code decides how it ends.`;
}

/** Says what came of admitting a quarantined message, which may be that nothing will run. */
export function describeAdmission(admission: {
  requests: { requestId: string; command: string; hasWorker: boolean | null }[];
  duplicates: number;
}): string {
  const { requests, duplicates } = admission;
  const [first] = requests;
  if (!first) {
    const why = duplicates > 0 ? 'Its request was known already' : 'Its source has skipped the message';
    return `The entry is closed. ${why}, so nothing new will run.`;
  }
  const unserved = requests.find(({ hasWorker }) => hasWorker === false);
  return [
    `Admitted as ${requests.length === 1 ? first.requestId : `${requests.length} requests`}.`,
    duplicates > 0 && `Known already: ${duplicates}.`,
    unserved && `No live worker has the command ${unserved.command}, so that waits until one does.`,
  ]
    .filter(Boolean)
    .join(' ');
}

export function describeSkip({ mayArrive }: { mayArrive: boolean }): string {
  return mayArrive ? 'A try may have been under way, so it can still arrive once.' : 'It will not be sent again.';
}

/** The sentences that tell what a bulk action leaves out. */
export function describeLeftOut({ inDoubt, kept, begun }: Record<'inDoubt' | 'kept' | 'begun', number>): string[] {
  return [
    inDoubt + kept + begun >= 100_000 && 'Only 100,000 of those that are left out were counted.',
    inDoubt > 0 && `Left out ${inDoubt} with a call in doubt, which must be resolved one by one.`,
    kept > 0 && `Left out ${kept} kept parked.`,
    begun > 0 && `Left out ${begun} whose steps have begun, which can only be abandoned.`,
  ].filter((sentence) => sentence !== false);
}

/** The account of a bulk action, beside the count of its preview. */
export function describeAccount(
  action: 'redrive' | 'cancel',
  { done, passedOver, finished }: { done: number; passedOver: { busy: number }; finished: boolean },
  previewed: number | undefined,
): string {
  const movedOn = finished && previewed !== undefined ? previewed - done - passedOver.busy : 0;
  return [
    `${action === 'redrive' ? 'Redrove' : 'Cancelled'} ${done}${previewed === undefined ? '' : ` of ${previewed}`}.`,
    passedOver.busy > 0 && `Passed over ${passedOver.busy} that ran, or stood next behind one that ran.`,
    movedOn > 0 && `Passed over ${movedOn} that a worker or another operator had moved on since the preview.`,
    !finished && 'It was stopped before its end.',
  ]
    .filter(Boolean)
    .join(' ');
}
