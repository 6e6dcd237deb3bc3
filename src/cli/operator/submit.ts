import { createReadStream, statSync } from 'node:fs';
import { chunks } from '../../flow/lists.js';
import { MAX_LINES, type Verdict } from '../../http/admin/submit.js';
import { bodyLimitFor } from '../../http/bodies.js';
import { OncewardError, SetupError } from '../../request/errors.js';
import { describeError } from '../../request/log.js';
import { jsonArgument } from './arguments.js';
import { EXIT, EXIT_FOR_STATUS, isRefusal } from './exit.js';
import { type Line, readLines } from './lines.js';
import type { Session } from './session.js';
import { nameOf, story } from './story.js';
import { type Judged, Tally } from './tally.js';

const RETRY_MS = 20_000;

interface SubmitOptions {
  id?: string;
  scope?: string;
  runAt?: string;
  wait?: number;
}

export function submit(
  session: Session,
  what: string,
  input: string | undefined,
  options: SubmitOptions,
): Promise<number> {
  if (options.id !== undefined) return submitOne(session, what, input, options);
  if ((input ?? options.runAt ?? options.wait) !== undefined) {
    throw new SetupError(
      'An input, --run-at and --wait go with one command, which needs --id: the same for every try.',
    );
  }
  return submitFile(session, what, options.scope);
}

async function submitOne(
  { call, report }: Session,
  command: string,
  text: string | undefined,
  options: SubmitOptions,
): Promise<number> {
  const input = text === undefined ? null : jsonArgument('input', text);
  const envelope = { request_id: options.id, scope: options.scope, command, input, run_at: options.runAt };
  const [verdict] = (await call('submit', { lines: [JSON.stringify(envelope)] })) as [Verdict];
  if (verdict.outcome === 'refused') throw new OncewardError(verdict.code, verdict.detail);
  const { outcome, ...identity } = verdict;
  const said =
    outcome === 'new' ? `Submitted ${nameOf(identity)}.` : `Replayed ${nameOf(identity)}: it does not run again.`;
  if (options.wait === undefined) {
    await report(verdict, [said]);
    return EXIT.ok;
  }
  await call('lookup', { ...identity, waitMs: options.wait || undefined });
  const history = await call('history', identity);
  await report({ ...verdict, request: history.request }, [said, '', ...story(history)]);
  return EXIT_FOR_STATUS[history.request.status];
}

async function submitFile(session: Session, path: string, scope: string | undefined): Promise<number> {
  if (path !== '-' && (statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? true)) {
    throw new SetupError(`There is no file ${path}. To submit a command of that name, add --id.`);
  }
  const { limits } = await session.call('app');
  const input = path === '-' ? process.stdin : createReadStream(path);
  const tally = new Tally(session);
  try {
    for await (const lines of readLines(input, bodyLimitFor(limits.inputBytes))) {
      // One batch at a time, which keeps each entity's order.
      for (const batch of chunks(lines, MAX_LINES)) await tally.add(await submitBatch(session, batch, scope));
    }
  } catch (error) {
    if (tally.lastLine === 0 && isRefusal(error)) throw error;
    await tally.finish(false);
    const cause = error instanceof SetupError || error instanceof OncewardError ? error.message : describeError(error);
    throw new SetupError(
      `Stopped after line ${tally.lastLine}. It is safe to submit the whole file again. Cause: ${cause}`,
    );
  }
  await tally.finish(true);
  return tally.counts.refused > 0 ? EXIT.refused : EXIT.ok;
}

async function submitBatch({ call }: Session, batch: Line[], scope: string | undefined): Promise<Judged[]> {
  const lines = batch.flatMap((line) => ('text' in line ? [line.text] : []));
  const verdicts = await call('submit', { lines, scope, retryMs: RETRY_MS });
  return batch.map(({ number, ...line }) => ({
    line: number,
    ...('text' in line ? (verdicts.shift() as Verdict) : { outcome: 'refused', ...line }),
  }));
}
