import type { Queryable } from '../adapters/postgres/driver.js';
import type { Postgres } from '../adapters/postgres/postgres.js';
import type { ListedRequest } from '../define/admin.js';
import type { App } from '../define/app.js';
import type { BulkOptions, BulkPreview, BulkStep, BulkTarget, ParkedGroup } from '../define/bulk.js';
import { wantsFinishedEvents } from '../events/emit.js';
import { groupBy } from '../flow/lists.js';
import { checkTime } from '../request/envelope.js';
import { OncewardError, refuseField } from '../request/errors.js';
import { canonicalJson } from '../request/json.js';
import type { KnownRequest, PendingRequest } from '../request/stored.js';
import { findRequests } from '../results/find-sql.js';
import { toRecord } from '../results/public-record.js';
import type { Change } from '../settle/change.js';
import { contributionOf, linesLeft } from '../settle/change.js';
import { makeHeadsDue, makeHeadsDueAgain } from '../settle/lines-sql.js';
import type { CommitReporter } from '../settle/reporter.js';
import { cancelled } from '../settle/rules.js';
import type { Selection } from './bulk-sql.js';
import {
  countSelected,
  lockProgress,
  lockSelected,
  nextSelected,
  readAsOf,
  readCauses,
  rejoinInOrder,
  saveProgress,
} from './bulk-sql.js';
import { shown } from './inspection.js';
import { LOCK_TIMEOUT_MS, resume, writeAction } from './locked-request.js';
import { listPending } from './search-sql.js';

const STEP = 500;
const FILTER_FIELDS = ['status', 'scope', 'command', 'entity', 'reason', 'cause', 'since', 'until'];

/** Redrives or cancels all requests that match a filter. Its progress is a row, which commits with each step. */
export class BulkActions {
  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly reporter: CommitReporter,
  ) {}

  async groups(): Promise<ParkedGroup<ListedRequest>[]> {
    const { app, postgres } = this;
    const causes = await readCauses(postgres.uncompiled, app.name);
    const rows = await listPending(
      postgres.uncompiled,
      app.name,
      causes.map(({ oldest }) => oldest),
    );
    const requests = await shown(app, postgres, rows);
    const bySeq = new Map(rows.map(({ seq }, index) => [seq, requests[index] as ListedRequest]));
    return [...groupBy(causes, ({ reason, command }) => `${reason} ${command}`).values()].map((own) => ({
      reason: own[0].reason,
      command: own[0].command,
      count: own[0].total,
      causes: own.flatMap(({ cause, count, oldest }) => {
        const request = bySeq.get(oldest);
        return request ? { cause, count, oldest: request } : [];
      }),
    }));
  }

  async preview(target: BulkTarget): Promise<BulkPreview<ListedRequest>> {
    const { app, postgres } = this;
    const selection = { ...checkTarget(target), app: app.name, asOf: await readAsOf(postgres) };
    const [counted, seqs] = await Promise.all([
      countSelected(postgres.uncompiled, selection),
      nextSelected(postgres.uncompiled, selection),
    ]);
    const first = await shown(app, postgres, await listPending(postgres.uncompiled, app.name, seqs));
    return { asOf: selection.asOf, ...counted, first };
  }

  async step(options: BulkOptions): Promise<BulkStep> {
    const { app, postgres } = this;
    const selection = { ...checkTarget(options), app: app.name, asOf: checkTime('asOf', options.asOf) };
    const { id } = options;
    if (typeof id !== 'string' || !/^[!-~]{1,100}$/.test(id)) refuseField('id', 'must be 1 to 100 ASCII characters');
    const plan = canonicalJson(JSON.parse(JSON.stringify(selection)));
    const { progress, changes, known } = await postgres.transaction(
      { lockTimeoutMs: LOCK_TIMEOUT_MS },
      async (session) => {
        const progress = await lockProgress(session, app.name, id, plan);
        if (progress.plan !== plan)
          throw new OncewardError('IDEMPOTENCY_KEY_REUSED', 'This id belongs to another action, filter or asOf.');
        const seqs = progress.finished ? [] : await nextSelected(session, selection, progress.position, STEP);
        const { requests, busy } = await lockSelected(session, selection, seqs);
        const changes = requests.length > 0 ? await this.write(session, selection, requests, options) : [];
        progress.position = seqs.at(-1) ?? progress.position;
        progress.done += requests.length;
        progress.busy += busy;
        progress.changed += seqs.length - requests.length - busy;
        progress.finished = seqs.length < STEP;
        await saveProgress(session, app.name, id, progress);
        return { progress, changes, known: await findRequests(session, app, requests) };
      },
    );
    await this.announce(changes);
    const { done, changed, busy, finished } = progress;
    // A redriven workflow's progress is left out, since it would have to be masked.
    const requests = (known as KnownRequest[]).map((row) => ({
      ...toRecord({ ...row, progress: null }),
      scope: row.scope,
    }));
    return { id, done, passedOver: { changed, busy }, finished, requests };
  }

  private async write(
    transaction: Queryable,
    { action }: Selection,
    requests: PendingRequest[],
    options: BulkOptions,
  ): Promise<Change[]> {
    const [change, event] = action === 'cancel' ? ([cancelled, 'cancelled'] as const) : ([resume, 'redriven'] as const);
    const changes = requests.map((request) => change(request));
    await writeAction(transaction, this.app, changes, event, options, `in the bulk action ${options.id}`);
    const seqs = requests.map(({ seq }) => seq);
    if (action === 'redrive') await rejoinInOrder(transaction, seqs);
    else await transaction.query(makeHeadsDue(linesLeft(changes), 0));
    return changes;
  }

  private async announce(changes: Change[]): Promise<void> {
    const haveLeft = changes[0]?.kind === 'finish';
    await makeHeadsDueAgain(this.postgres, linesLeft(changes));
    this.reporter.report(
      changes.map((change) => contributionOf(change)),
      { hasEvents: haveLeft && wantsFinishedEvents(this.app), hasNotices: haveLeft },
    );
  }
}

/** A field that is misspelt or null is refused, since leaving it out would widen the action. */
function checkTarget({ action, filter }: BulkTarget): BulkTarget {
  if (action !== 'redrive' && action !== 'cancel') refuseField('action', 'must be redrive or cancel');
  if (typeof filter !== 'object' || filter === null) refuseField('filter', 'is required; {} is every parked request');
  for (const [field, value] of Object.entries(filter)) {
    const name = `filter.${field.slice(0, 100)}`;
    if (!FILTER_FIELDS.includes(field)) refuseField(name, `is not a known field (known: ${FILTER_FIELDS.join(', ')})`);
    if (value === undefined) continue;
    if (field === 'since' || field === 'until') checkTime(name, value);
    else if (typeof value !== 'string') refuseField(name, 'must be a string');
  }
  const { status = 'parked' } = filter;
  if (status !== 'parked' && !(status === 'queued' && action === 'cancel'))
    refuseField('filter.status', 'must be parked, or for a cancel, queued');
  return { action, filter: { ...filter, status } };
}
