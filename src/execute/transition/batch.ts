import { Contention, LOCK_NOT_AVAILABLE, sqlState } from '../../adapters/postgres/faults.js';
import type { Session } from '../../adapters/postgres/session.js';
import { BATCH_BYTES } from '../../adapters/postgres/sql.js';
import type { App } from '../../define/app.js';
import type { Row } from '../../define/machine.js';
import { chunks, groupBy } from '../../flow/lists.js';
import type { Line } from '../../request/identity.js';
import type { PendingRequest } from '../../request/stored.js';
import type { Contribution } from '../../settle/change.js';
import { contributionOf, holdsLine } from '../../settle/change.js';
import { afterThrow } from '../../settle/rules.js';
import type { Prepared } from '../prepare.js';
import type { Decision } from './draft.js';
import { Draft } from './draft.js';
import type { MachineRows } from './machine-rows.js';

export type Runnable = Decision & { kind: 'runnable' };
export type Member = Runnable | Extract<Prepared, { kind: 'diverted' }>;

const PARTS = 4;
// These classes of SQLSTATE come from what a row holds: bad data, a constraint, a policy, or a trigger that raises.
const CAUSED_BY_A_ROW = /^(22|23|42501|44|P0)/;
const ROW_BUSY = new Contention({ code: LOCK_NOT_AVAILABLE, message: 'Its row is locked' });

interface Decided {
  draft: Draft;
  contributions: Contribution[];
  held: Set<Line>;
}

/** Decides and writes the transitions of one transaction, whose rows are locked. */
export class TransitionBatch {
  private readonly contributions: Contribution[] = [];
  /** The rows as this transaction has written them so far, by location. */
  private readonly written = new Map<string, Row>();
  /** Lines whose first request keeps its place, and so holds back those behind it. */
  private held = new Set<Line>();
  private bytes = 0;

  constructor(
    private readonly app: App,
    private readonly session: Session,
    private readonly rows: MachineRows,
  ) {}

  /** Members are left undecided behind a request that holds their line, and once the batch has grown large. */
  async run(members: Member[]): Promise<Contribution[]> {
    if (members.length === 1) {
      const { draft, contributions } = this.decide(members);
      await draft.write(this.rows);
      return contributions;
    }
    // A request that has failed before is likely to fail again, so its line is written apart from the others.
    const retrying = new Set(members.map(requestOf).flatMap(({ line, attempts }) => (attempts > 0 ? line : [])));
    const apart = (member: Member): Line | null =>
      retrying.has(requestOf(member).line) ? requestOf(member).line : null;
    for (const group of retrying.size === 0 ? [members] : groupBy(members, apart).values())
      await this.writeOrSplit(group);
    return this.contributions;
  }

  /** If one member's SQL fails, a savepoint undoes the group, and its parts are decided afresh until that one stands alone. */
  private async writeOrSplit(group: Member[]): Promise<void> {
    const decided = this.decide(group);
    const error = decided.draft.isEmpty ? undefined : await this.tryToWrite(decided.draft);
    const [only] = group;
    if (error === undefined) this.keep(decided);
    else if (group.length > 1) {
      for (const part of chunks(group, Math.ceil(group.length / PARTS))) await this.writeOrSplit(part);
    } else if (only?.kind === 'runnable') {
      const change = afterThrow(only.request, only.command, error, this.app.limits);
      this.contributions.push(contributionOf(change));
      if (holdsLine(change)) this.held.add(only.request.line);
    }
  }

  /** Gives the error if a row has caused one. Any other fails the whole transaction. */
  private async tryToWrite(draft: Draft): Promise<unknown> {
    const { session } = this;
    session.send({ text: 'savepoint transitions' });
    try {
      // A statement that is sent after a failed one fails too, so the error of the first comes before any of `write`.
      await draft.write(this.rows).finally(() => session.confirm());
      session.send({ text: 'release transitions' });
      return undefined;
    } catch (error) {
      if (!CAUSED_BY_A_ROW.test(sqlState(error))) throw error;
      session.send({ text: 'rollback to transitions; release transitions' });
      return error;
    }
  }

  private decide(group: Member[]): Decided {
    const draft = new Draft(this.app, this.written);
    const contributions: Contribution[] = [];
    const held = new Set(this.held);
    for (const member of group) {
      if (this.bytes + draft.bytes >= BATCH_BYTES) break;
      const { line } = requestOf(member);
      if (held.has(line)) continue;
      const contribution = this.decideOne(draft, member);
      contributions.push(contribution);
      if (holdsLine(contribution.change)) held.add(line);
    }
    return { draft, contributions, held };
  }

  private decideOne(draft: Draft, member: Member): Contribution {
    if (member.kind === 'diverted') return contributionOf(member.change);
    if (member.wanted.every(({ found }) => found !== 'busy')) return draft.decide(member);
    return contributionOf(afterThrow(member.request, member.command, ROW_BUSY, this.app.limits));
  }

  private keep({ draft, contributions, held }: Decided): void {
    for (const [location, row] of draft.rowsAfterwards()) this.written.set(location, row);
    this.contributions.push(...contributions);
    this.held = held;
    this.bytes += draft.bytes;
  }
}

function requestOf(member: Member): PendingRequest {
  return member.kind === 'diverted' ? member.change.request : member.request;
}
