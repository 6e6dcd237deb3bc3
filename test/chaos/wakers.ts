import { setTimeout as sleep } from 'node:timers/promises';
import { type Intent, isFinal, type Wakeups } from './checker/evidence.js';
import type { Reply } from './post.js';
import type { SignalCall } from './subject/signal-route.js';
import type { Told } from './subject/told.js';
import type { WakePlan } from './wait-load.js';

const POLL_MS = 150;
const WATCH_MS = 500;

interface Ways {
  post(api: number, path: string, body: object, scope?: string): Promise<Reply | undefined>;
  lookUp(intent: Intent, api: number): Promise<Told | undefined>;
}

/** Those who signal and cancel waiting workflows. Each notes what it was told, and when. */
export class Wakers {
  #tries = 0;
  #closed = false;

  constructor(private readonly ways: Ways) {}

  /** `send` sends the request's first copy. */
  async play(intent: Intent, plan: WakePlan, send: () => Promise<void>): Promise<void> {
    const { moment, offsetMs, signals, cancel } = plan;
    const wakeups: Wakeups = { signals: [], cancels: [], unwokenMs: 0 };
    intent.wakeups = wakeups;
    const sending = moment === 'before' ? undefined : send();
    await this.#pause((await this.#untilMoment(intent, moment)) + offsetMs);
    await Promise.all([
      ...signals.map((signal, copy) => this.#signal(intent, wakeups, { ...signal, copy })),
      cancel !== 'never' && this.#cancel(intent, wakeups, cancel === 'insists'),
    ]);
    await (sending ?? send());
    if (intent.kind === 'wait.children') await this.#watchParent(intent, wakeups);
  }

  close(): void {
    this.#closed = true;
  }

  /** Gives the time that is left until the moment. */
  async #untilMoment(intent: Intent, moment: WakePlan['moment']): Promise<number> {
    if (moment === 'before' || moment === 'at-once') return 0;
    for (; !this.#closed; await sleep(POLL_MS)) {
      const told = await this.ways.lookUp(intent, this.#tries++ % 2);
      if (isFinal(told?.status) || told?.status === 'parked') break;
      if (moment === 'ended' || told?.suspended?.step !== 'wait') continue;
      return moment === 'deadline' ? Date.parse(`${told.suspended.until}`) - Date.now() : 0;
    }
    return 0;
  }

  async #signal(intent: Intent, wakeups: Wakeups, signal: Omit<SignalCall, 'scope' | 'id'>): Promise<void> {
    const afterEnd = intent.answers.some(({ status }) => isFinal(status));
    for (; !this.#closed; await sleep(POLL_MS)) {
      const reply = await this.ways.post(this.#tries++ % 2, 'signal', {
        ...signal,
        scope: intent.scope,
        id: intent.id,
      });
      if (reply?.status !== 200 || reply.body.late === undefined) continue;
      wakeups.signals.push({ ...signal, ...reply.body, afterEnd, heardAtMs: Date.now() });
      return;
    }
  }

  /** A cancel is refused for a moment while its request is locked, so one that insists is sent again. */
  async #cancel({ id, scope, answers }: Intent, { cancels }: Wakeups, insists: boolean): Promise<void> {
    if (isFinal(answers.at(-1)?.status)) return;
    do {
      const reply = await this.ways.post(this.#tries++ % 2, `v1/requests/${id}/cancel`, {}, scope);
      const refused = reply?.body.code === 'NOT_CANCELLABLE';
      cancels.push(reply && reply.status < 300 ? 'accepted' : refused ? 'refused' : 'unanswered');
      if (cancels.at(-1) === 'accepted' || (refused && /is final/.test(reply.body.detail))) return;
    } while (insists && (await sleep(POLL_MS, !this.#closed)));
  }

  /** A parent that is woken stops being suspended at once, however long it then has to wait for a worker. */
  async #watchParent(intent: Intent, wakeups: Wakeups): Promise<void> {
    for (let dueAt: number | undefined; !this.#closed; await sleep(WATCH_MS)) {
      const askedAt = performance.now();
      const { suspended } = (await this.ways.lookUp(intent, this.#tries++ % 2)) ?? {};
      if (suspended?.for !== 'children' || suspended.step !== 'wait') return;
      if (suspended.children.finished < suspended.children.total) continue;
      dueAt ??= performance.now();
      wakeups.unwokenMs = Math.max(0, Math.round(askedAt - dueAt));
    }
  }

  async #pause(ms: number): Promise<void> {
    if (ms > 0) await sleep(ms);
  }
}
