import { randomUUID } from 'node:crypto';
import type { GuardOptions } from '../../define/guard.js';
import type { Once } from '../../define/once.js';
import { isRejection } from '../../define/outcomes.js';
import { rollBackWith } from '../../execute/guard/rolled-back.js';
import { OncewardError } from '../../request/errors.js';
import { type Answer, fromStored, problem, type Reply, refusalOf, replayed, type StoredAnswer } from './replies.js';
import { RouteTransaction } from './route-transaction.js';

export interface AnswerRules {
  maxAnswerBytes: number;
  /** Whether an answer with this status lets a retry run the route again. */
  freesKey(status: number): boolean;
  toStored(answer: Answer): StoredAnswer;
}

export type Opening = { kind: 'reply'; reply: Reply } | { kind: 'transact'; transaction: RouteTransaction };

/** Resolves as soon as the route may run. The transaction stays open until the route has answered or failed. */
export function openTransaction(
  once: Pick<Once, 'guard'>,
  options: Omit<GuardOptions, 'onCrash'>,
  rules: AnswerRules,
): Promise<Opening> {
  return new Promise((proceed, refuse) => {
    // A run that loses its connection may be overtaken by a retry, and then gets that one's result from the guard.
    const run = randomUUID();
    let transaction: RouteTransaction | undefined;
    let answeredWithError = false;
    const guarded = once.guard({ ...options, transaction: true }, async (context) => {
      transaction = new RouteTransaction(context, rules.maxAnswerBytes, settled, rules.freesKey);
      proceed({ kind: 'transact', transaction });
      const answer = await transaction.answer;
      answeredWithError = answer.status >= 400;
      if (rules.freesKey(answer.status)) throw new Error(`The route answered ${answer.status}.`);
      const stored: StoredAnswer = { ...rules.toStored(answer), run };
      if (answeredWithError || transaction.threw) throw rollBackWith(stored);
      return stored;
    });
    const settled: Promise<Reply | undefined> = guarded.then(
      (value) => {
        if (Object(value).run === run) return undefined;
        const reply = replayed(fromStored(value));
        if (transaction) transaction.fail(new Error('Another run has answered.'));
        else proceed({ kind: 'reply', reply });
        return reply;
      },
      (thrown: unknown) => {
        if (transaction) {
          transaction.fail(thrown);
          // An error answer is true whether or not it could be stored, since nothing was committed.
          return answeredWithError && !isParked(thrown) ? undefined : failureOf(thrown);
        }
        if (isRejection(thrown)) proceed({ kind: 'reply', reply: replayed(failureOf(thrown)) });
        else if (isTimeout(thrown)) proceed({ kind: 'reply', reply: failureOf(thrown) });
        else refuse(thrown);
        return undefined;
      },
    );
  });
}

/** The reply for a transaction that did not commit, or is not known to have. The request's record has the cause. */
function failureOf(thrown: unknown): Reply {
  if (isTimeout(thrown)) return problem(504, 'TIMED_OUT', 'The request took too long, and was rolled back.');
  const code = thrown instanceof OncewardError ? thrown.code : undefined;
  if (code === 'TOO_LARGE') {
    return problem(500, 'ANSWER_TOO_LARGE', 'The answer was too large to store, so the request was rolled back.');
  }
  const detail = 'The request could not be committed. Send it again with the same key.';
  return refusalOf(thrown) ?? problem(500, 'NOT_COMMITTED', detail);
}

function isTimeout(thrown: unknown): boolean {
  return Object(thrown).name === 'TimeoutError';
}

function isParked(thrown: unknown): boolean {
  return thrown instanceof OncewardError && thrown.code === 'REQUEST_PARKED';
}
