import type { Queryable } from '../adapters/postgres/driver.js';
import type { Postgres } from '../adapters/postgres/postgres.js';
import type { Signature } from '../define/admin.js';
import type { App } from '../define/app.js';
import type { Pause, PauseResult, PauseTarget, ResumeResult } from '../define/pauses.js';
import { findOlderWorker } from '../execute/older-workers-sql.js';
import { pause } from '../flow/deadline.js';
import { OncewardError, refuseField } from '../request/errors.js';
import { checkScope, isName, NAME_RULE } from '../request/identity.js';
import type { Logger } from '../request/log.js';
import { READ_AHEAD_MS } from '../schedule/read-ahead.js';
import type { AfterCommit } from '../settle/reporter.js';
import {
  anyWorkerHas,
  deletePause,
  insertPause,
  lockPauses,
  logChange,
  readCovering,
  readersOfPauses,
  readOverlapping,
} from './pauses-sql.js';

const LOCK_TIMEOUT_MS = 3000;
const STARTING_MS = 1000;
const LOOK_EVERY_MS = 20;
const FIELDS = ['command', 'scope', 'actor', 'note'];

/** Pauses and resumes commands and scopes. A pause is one row, and writes nothing to the requests that it holds. */
export class PauseActions {
  constructor(
    private readonly app: App,
    private readonly postgres: Postgres,
    private readonly requestDue: AfterCommit['requestDue'],
    private readonly log: Logger,
  ) {}

  async pause(options: PauseTarget & Signature): Promise<PauseResult> {
    const { app } = this;
    const target = this.checkTarget(options);
    const result = await this.change(async (session): Promise<PauseResult> => {
      await this.requireKnownCommand(session, target);
      const older = await findOlderWorker(session, app.name);
      if (older) {
        throw new OncewardError(
          'NOT_APPLICABLE',
          `The worker ${older} runs an older release, which ignores pauses, so nothing was paused. Upgrade or stop it first.`,
        );
      }
      const isNew = await insertPause(session, app.name, target, options);
      if (isNew) await logChange(session, app.name, 'paused', target, options);
      const covering = await readCovering(session, app.name, target);
      const own = covering.find(
        ({ command, scope }) => command === (target.command ?? null) && scope === (target.scope ?? null),
      ) as Pause;
      const coveredBy = covering.filter((other) => other !== own);
      return { outcome: isNew ? 'paused' : 'already_paused', pause: own, coveredBy };
    });
    if (result.outcome === 'paused') this.log.info({ ...target, actor: options.actor }, 'paused');
    await this.outwaitStartingRuns();
    return result;
  }

  async resume(options: PauseTarget & Signature): Promise<ResumeResult> {
    const { app } = this;
    const target = this.checkTarget(options);
    const result = await this.change(async (session): Promise<ResumeResult> => {
      const removed = await deletePause(session, app.name, target);
      // The pause of a command that no longer exists can still be ended.
      if (removed) await logChange(session, app.name, 'resumed', target, options);
      else await this.requireKnownCommand(session, target);
      return {
        outcome: removed ? 'resumed' : 'not_paused',
        coveredBy: await readCovering(session, app.name, target),
        partlyCoveredBy: await readOverlapping(session, app.name, target),
      };
    });
    if (result.outcome === 'resumed') this.log.info({ ...target, actor: options.actor }, 'resumed');
    this.requestDue(0);
    return result;
  }

  private change<Result>(work: (session: Queryable) => Promise<Result>): Promise<Result> {
    return this.postgres.transaction({ lockTimeoutMs: LOCK_TIMEOUT_MS }, async (session) => {
      await lockPauses(session, this.app.name);
      return work(session);
    });
  }

  /** A field that is misspelt or null is refused, since leaving it out would widen the pause. */
  private checkTarget(options: PauseTarget | undefined): PauseTarget {
    const { command, scope } = options ?? {};
    if (command === undefined && scope === undefined) refuseField('', 'Name a command, a scope, or both.');
    const unknown = Object.keys(options ?? {}).find((field) => !FIELDS.includes(field));
    if (unknown !== undefined) refuseField(unknown.slice(0, 100), `is not a known field (known: ${FIELDS.join(', ')})`);
    if (command !== undefined && !isName(command)) refuseField('command', `must be a command's name: ${NAME_RULE}`);
    if (scope === null) refuseField('scope', 'must be a string');
    return { command, scope: scope === undefined ? undefined : checkScope(scope, false) };
  }

  private async requireKnownCommand(on: Queryable, { command }: PauseTarget): Promise<void> {
    const { app } = this;
    if (command === undefined || app.commands.has(command) || (await anyWorkerHas(on, app.name, command))) return;
    throw new OncewardError('UNKNOWN_COMMAND', `App ${app.name} has no command named ${command}.`);
  }

  /**
   * A worker that read its request just before the pause committed is about to start it. This waits for every
   * transaction that may be such a one. Any that is still open after a second has long since started.
   */
  private async outwaitStartingRuns(): Promise<void> {
    // A handler may start on a head that was read a moment ago, in no transaction.
    if (!this.postgres.driver.embedded) await pause(READ_AHEAD_MS);
    const deadline = performance.now() + STARTING_MS;
    let open = await readersOfPauses(this.postgres);
    while (open.length > 0 && performance.now() < deadline) {
      await pause(LOOK_EVERY_MS);
      const still = new Set(await readersOfPauses(this.postgres));
      open = open.filter((name) => still.has(name));
    }
  }
}
