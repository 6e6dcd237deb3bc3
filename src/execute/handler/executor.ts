import type { TransactionOptions } from '../../adapters/postgres/postgres.js';
import type { App } from '../../define/app.js';
import type { HandlerCommand } from '../../define/command.js';
import type { Command } from '../../define/definition.js';
import { tickContext } from '../../request/tick-id.js';
import type { Contribution } from '../../settle/change.js';
import { contributionOf } from '../../settle/change.js';
import { succeed, throttled } from '../../settle/rules.js';
import type { LineTransaction } from '../../settle/settler.js';
import { traced } from '../../telemetry/tracing.js';
import type { TransactionContexts } from '../context.js';
import type { Task, TransactionExecutor } from '../executor.js';
import { prepare } from '../prepare.js';
import type { RunningCode } from '../running-code.js';
import { NoTurn } from '../turn.js';

/** Runs a handler in a transaction of its own, which also stores its result. */
export class HandlerExecutor implements TransactionExecutor {
  constructor(
    private readonly app: App,
    private readonly runningCode: RunningCode,
    private readonly contexts: TransactionContexts,
  ) {}

  options({ timeoutMs }: Command): TransactionOptions {
    return { timeoutMs, guardCommit: true };
  }

  async run(transaction: LineTransaction, tasks: readonly Task[]): Promise<Contribution[]> {
    const task = tasks[0] as Task<HandlerCommand>;
    return [await this.runOne(transaction, task, task.command.timeoutMs)];
  }

  async runOne(transaction: LineTransaction, task: Task<HandlerCommand>, timeoutMs: number): Promise<Contribution> {
    const prepared = await prepare(this.app, task);
    if (prepared.kind === 'diverted') return contributionOf(prepared.change);
    const { request, command, turn } = task;
    const throttle = command.throttle?.name;
    if (throttle && !turn) return contributionOf(throttled(request, throttle));
    const { requestId, scope, attempts } = request;
    const { value, ...added } = await this.runningCode.timed(timeoutMs, (controller) => {
      const about = { input: prepared.input, requestId, scope, attempt: attempts + 1, signal: controller.signal };
      return traced('run', command.name, request, (trace) => {
        const inSpan = { ...request, trace: trace ?? null };
        return this.contexts.run(transaction, inSpan, controller, (context) => {
          if (throttle && !turn?.start()) throw new NoTurn(throttle);
          return command.handle(Object.assign(context, about, tickContext(requestId)));
        });
      });
    });
    return { request, change: succeed(request, value, this.app.limits), ...added };
  }
}
