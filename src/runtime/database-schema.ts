import { countByScopeFunction, countReadyFunction } from '../accept/backlog-limit-sql.js';
import { touchResultsFunction } from '../accept/children-sql.js';
import { recogniseFunction, recogniseNumberedFunction, recordFunction } from '../accept/record-sql.js';
import { sendSignalFunction } from '../accept/signals-sql.js';
import {
  lockSchedulesFunction,
  moveSchedulesFunction,
  nextScheduleFunction,
  statusOfFunction,
} from '../accept/ticks/ticks-sql.js';
import { applyAppMigrations, readAppMigrations } from '../adapters/drizzle/migrations.js';
import { refuseCommitFunction } from '../adapters/postgres/commit-guard.js';
import type { Queryable } from '../adapters/postgres/driver.js';
import { expectRows } from '../adapters/postgres/functions.js';
import { Migrator } from '../adapters/postgres/migrator.js';
import type { Postgres } from '../adapters/postgres/postgres.js';
import type { DatabaseSchema } from '../adapters/postgres/schema.js';
import type { App } from '../define/app.js';
import type { MigrateOptions } from '../define/once.js';
import { writeStepsFunction } from '../execute/workflow/steps-sql.js';
import { decideWaitFunction } from '../execute/workflow/waits-sql.js';
import { countActiveFunction, countLaterFunction } from '../operate/pending-counts-sql.js';
import { deleteKeysFunction, purgeResultsFunction, purgeTombstonesFunction } from '../operate/retention-sql.js';
import { measureBacklogFunction } from '../operate/waiting-counts-sql.js';
import type { Logger } from '../request/log.js';
import { awaitCommitsFunction, readFinishedFunction, readKeysFunction } from '../results/distributed-sql.js';
import { findRequestsFunction } from '../results/find-sql.js';
import { leaveHeadsFunction, takeDueFunction } from '../schedule/due-sql.js';
import { readyHeadsFunction } from '../schedule/heads-sql.js';
import { deliverNoticesFunction } from '../schedule/notices-sql.js';
import { dueScopesFunction } from '../schedule/scopes-sql.js';
import { findSupersededFunction } from '../schedule/superseded-sql.js';
import { takeSupersessionsFunction } from '../schedule/supersessions-sql.js';
import { takeOverFunction } from '../schedule/takeover-sql.js';
import { takeTurnsFunction, tidyThrottlesFunction, turnTimesFunction } from '../schedule/turns-sql.js';
import { finishRequestFunction, finishRequestsFunction, rescheduleFunction } from '../settle/changes-sql.js';
import { holdLineFunction, openLineFunction, openLinesFunction, readHeadsFunction } from '../settle/lines-sql.js';
import { insertFinishedFunction, takeKeysFunction } from '../settle/one-commit-sql.js';
import { distribution, isDistributed } from './distribution.js';
import { migrations } from './migrations.generated.js';

/** All that this release needs in the database. A new SQL function must be listed here, or `migrate` leaves it out. */
export const databaseSchema: DatabaseSchema = {
  migrations,
  isDistributed,
  functions: [
    expectRows,
    refuseCommitFunction,
    awaitCommitsFunction,
    readKeysFunction,
    readFinishedFunction,
    touchResultsFunction,
    purgeResultsFunction,
    purgeTombstonesFunction,
    deleteKeysFunction,
    statusOfFunction,
    recordFunction,
    recogniseFunction,
    recogniseNumberedFunction,
    takeKeysFunction,
    insertFinishedFunction,
    holdLineFunction,
    readHeadsFunction,
    nextScheduleFunction,
    lockSchedulesFunction,
    moveSchedulesFunction,
    countByScopeFunction,
    findSupersededFunction,
    takeSupersessionsFunction,
    readyHeadsFunction,
    dueScopesFunction,
    takeDueFunction,
    takeOverFunction,
    leaveHeadsFunction,
    turnTimesFunction,
    takeTurnsFunction,
    tidyThrottlesFunction,
    countReadyFunction,
    measureBacklogFunction,
    countActiveFunction,
    countLaterFunction,
    writeStepsFunction,
    decideWaitFunction,
    deliverNoticesFunction,
    sendSignalFunction,
    openLineFunction,
    openLinesFunction,
    finishRequestFunction,
    finishRequestsFunction,
    rescheduleFunction,
    findRequestsFunction,
  ],
};

/** Brings Onceward's schema up to date, and then runs the app's own migrations. */
export async function migrate(app: App, postgres: Postgres, log: Logger, options: MigrateOptions = {}): Promise<void> {
  const own = readAppMigrations(app.migrations);
  const applyOwn = own.length > 0 ? (transaction: Queryable) => applyAppMigrations(transaction, own) : undefined;
  await new Migrator(postgres, databaseSchema, log).migrate(applyOwn, options.distribute ? distribution : undefined);
}
