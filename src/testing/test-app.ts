import { randomUUID } from 'node:crypto';
import type { Command, InputOf, ResultOf } from '../define/definition.js';
import type { Once } from '../define/once.js';
import { SetupError } from '../request/errors.js';
import type { RequestRecord } from '../request/record.js';
import type { Connection } from '../runtime/connect.js';
import type { LogLine, TestEnvironment } from './environment.js';
import { type SettleOptions, Settling } from './settling.js';
import { KitTicks } from './ticks.js';

export interface SendOptions extends SettleOptions {
  /** Default: a new id, or a token if the command requires one. */
  requestId?: string | undefined;
  scope?: string | undefined;
}

export type Send = <Of extends Command>(
  command: Of,
  input: InputOf<Of>,
  options?: SendOptions,
) => Promise<RequestRecord<ResultOf<Of>>>;

/** An app on an empty, migrated database, with a worker. */
export interface TestApp {
  readonly once: Once;
  /** What Onceward has logged, with the errors of failed attempts. */
  readonly logs: readonly LogLine[];
  /** Runs SQL, and gives the rows of its last statement. */
  sql<Row = Record<string, unknown>>(text: string, values?: unknown[]): Promise<Row[]>;
  /** Submits a request, works as `settle` does, and gives the request's record. */
  readonly run: Send;
  /** Works until every request is final, parked, paused or waiting for a signal. It skips backoff, delays, sleeps and waits for throttles. */
  settle(options?: SettleOptions): Promise<void>;
  /** Lets this much time pass for Onceward, and runs what comes due in it, ticks and timeouts of waits included. */
  advance(ms: number, options?: Pick<SettleOptions, 'maxSkips' | 'timeoutMs'>): Promise<void>;
  /** The kit's time, which contexts get as `now`: the real time plus all that has been skipped. */
  now(): Date;
}

export async function identityFor(
  connection: Connection,
  command: Command,
  { requestId, scope = '' }: SendOptions,
): Promise<{ requestId: string; scope: string }> {
  requestId ??= command?.requireToken ? (await connection.issueToken({ scope })).token : randomUUID();
  return { requestId, scope };
}

export function testAppOn(environment: TestEnvironment, connection: Connection): TestApp {
  const run = async (command: Command, input: unknown, options: SendOptions = {}): Promise<RequestRecord> => {
    const settling = new Settling(environment, options);
    const identity = await identityFor(connection, command, options);
    await connection.submit(command, input, identity);
    await settling.run(connection);
    return (await connection.lookup(identity.requestId, identity)) as RequestRecord;
  };
  return {
    once: connection as unknown as Once,
    logs: environment.logs,
    run: run as Send,
    async sql(text, values) {
      environment.checkUsable();
      return (await environment.postgres.query({ text, values })).rows;
    },
    settle: async (options = {}) => new Settling(environment, options).run(connection),
    now: () => environment.time.now(),
    async advance(ms, { maxSkips, timeoutMs } = {}) {
      if (!(ms >= 0 && ms <= 1e13)) throw new SetupError('advance takes milliseconds, from 0 to 1e13.');
      // A workflow that sleeps a day at a time must wake on each day of a year, and `ms` is bound enough for that.
      const options = { maxSkips, timeoutMs, horizonMs: ms, timeOutWaits: true };
      const settling = new Settling(environment, options, 'free', new KitTicks(environment, connection, ms));
      await settling.run(connection);
      await environment.time.skip(ms - settling.skippedMs);
      await new Settling(environment, { timeoutMs, horizonMs: 0 }).run(connection);
    },
  };
}
