import type { Postgres } from '../adapters/postgres/postgres.js';
import type { App } from '../define/app.js';
import { insertEvents } from '../events/events-sql.js';
import { Batcher } from '../flow/batcher.js';
import { detached } from '../flow/frames.js';
import type { Logger } from '../request/log.js';
import { contributionOf, eventsOf, linesLeft } from '../settle/change.js';
import { writeChanges } from '../settle/changes-sql.js';
import { lockRequests, makeHeadsDue, makeHeadsDueAgain } from '../settle/lines-sql.js';
import type { AfterCommit, CommitReporter } from '../settle/reporter.js';
import { cancelled } from '../settle/rules.js';
import { takeSupersessions } from './supersessions-sql.js';

const PAGE = 512;

/** Cancels the requests that later ones of a command with `supersedes` have replaced. */
export class Supersessions {
  private readonly rounds: Batcher<undefined, boolean>;
  private readonly inUse: boolean;
  private heldBackBy: string | null = null;
  private closed = false;

  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly reporter: CommitReporter,
    private readonly requestDue: AfterCommit['requestDue'],
    private readonly log: Logger,
  ) {
    this.inUse = [...app.commands.values()].some(({ supersedes }) => supersedes);
    this.rounds = new Batcher({ limit: Number.MAX_SAFE_INTEGER }, async (callers) => {
      const more = await detached(() => this.round());
      return callers.map(() => more);
    });
  }

  /** Acts on a page of supersessions, and says whether there may be more. */
  async apply(): Promise<boolean> {
    return this.inUse && !this.closed && this.rounds.add(undefined);
  }

  /** Acts on supersessions that have just committed, and never throws. What it fails to do, any worker's sweeper does. */
  readonly tryApply = async (): Promise<void> => {
    await this.apply().catch(() => undefined);
  };

  async close(): Promise<void> {
    this.closed = true;
    await this.rounds.drained();
  }

  private async round(): Promise<boolean> {
    const { app, postgres } = this;
    const { more, olderWorker, written } = await postgres.transaction({}, async (session) => {
      const taken = await takeSupersessions(session, app.name, PAGE);
      if (taken.seqs.length === 0) return { ...taken, written: undefined };
      const changes = (await lockRequests(session, taken.seqs)).map(cancelled);
      const finished = await writeChanges(session, changes);
      const contributions = changes.map((change) => contributionOf(change));
      const events = eventsOf(app, contributions);
      if (events.length > 0) session.send(insertEvents(app.name, events));
      const lines = linesLeft(changes);
      session.send(makeHeadsDue(lines, 0));
      return { ...taken, written: { contributions, lines, commit: { ...finished, hasEvents: events.length > 0 } } };
    });
    if (olderWorker !== null && this.heldBackBy === null)
      this.log.warn({ worker: olderWorker }, 'supersedes is held back while a worker of an older release is live');
    this.heldBackBy = olderWorker;
    if (!written) return more;
    this.reporter.report(written.contributions, written.commit);
    await makeHeadsDueAgain(postgres, written.lines);
    this.requestDue(0);
    return more;
  }
}
