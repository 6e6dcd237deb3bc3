import type { App } from '../define/app.js';
import type { Command } from '../define/definition.js';
import { connectionOwnerOf, isTransition, traitsOf } from '../define/kinds.js';
import type { Executors, TransactionExecutor } from '../execute/executor.js';
import type { ConnectionLimit } from '../flow/connection-limit.js';
import { detached } from '../flow/frames.js';
import type { NewRequest } from '../request/stored.js';
import type { RunAtOnce, Settler } from '../settle/settler.js';
import type { AdmissionPolicy } from './policy.js';
import type { Scheduler } from './scheduler.js';

// It also bounds the wait for the key of a duplicate whose first copy has not committed.
const LOCK_TIMEOUT_MS = 100;
// A batch that is slower than this is recorded first, so that its messages can be acknowledged.
const STATEMENT_MS = 1000;

/** Runs short requests in the transaction that records them, so that most never become pending rows. */
export class OneCommitRunner {
  constructor(
    private readonly app: App,
    private readonly policy: AdmissionPolicy,
    private readonly scheduler: Scheduler,
    private readonly executors: Executors,
    private readonly settler: Settler,
    private readonly connections: ConnectionLimit,
  ) {}

  /** Names the batches that the request can join, or gives `undefined` if it has to be recorded first. */
  batchOf({ command: name, runAt }: NewRequest): string | undefined {
    const command = this.app.commands.get(name);
    return command && !runAt && !command.supersedes && this.policy.mayRunAtOnce(name)
      ? connectionOwnerOf(command)
      : undefined;
  }

  /** The requests all have the same `batchOf`. If this throws, they may be sent again, by either way. */
  async run(sent: NewRequest[]): Promise<RunAtOnce> {
    const { app } = this;
    const command = app.commands.get((sent[0] as NewRequest).command) as Command;
    const traits = traitsOf(command);
    const executor = (traits.runs === 'in-transaction' && this.executors[traits.executor]) as TransactionExecutor;
    const options = { ...executor.options(command), lockTimeoutMs: LOCK_TIMEOUT_MS, statementTimeoutMs: STATEMENT_MS };
    let done = 0;
    const commit = (): Promise<RunAtOnce> =>
      this.settler.recordAndRun(options, sent, async (transaction, runnable) => {
        const tasks = runnable.map((request) => ({ request, command: app.commands.get(request.command) as Command }));
        const contributions = await executor.run(transaction, executor.separate?.(tasks)[0] ?? tasks);
        done = contributions.length;
        return contributions;
      });
    const startedAt = performance.now();
    const hold = isTransition(command) ? 'holdForOwnWork' : 'hold';
    const result = await detached(() => this.connections[hold](connectionOwnerOf(command), commit)).finally(() =>
      this.policy.ranAtOnce(command.name, performance.now() - startedAt, done),
    );
    this.scheduler.offerHeads([...new Set(sent.flatMap(({ line, entity }) => (entity === null ? [] : line)))]);
    return result;
  }
}
