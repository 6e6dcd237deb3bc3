import type { Member } from './member.js';

export const SHORT_PATHS = ['handed_over', 'numbered', 'read_ahead', 'shared', 'one_commit'];
const SAMPLE = /^onceward_short_paths_total\{path="(\w+)".*\} (\d+)$/gm;

/** How many requests went down each short path, by the processes' own metrics. What one did just before it died is missed. */
export class Paths {
  readonly #byProcess = new Map<number, Map<string, number>>();

  async read({ child, place }: Member): Promise<void> {
    const url = `http://127.0.0.1:${place.env.ONCEWARD_ADMIN_PORT}/metrics`;
    const text = await fetch(url, { signal: AbortSignal.timeout(4000) }).then(
      (reply) => reply.text(),
      () => '',
    );
    const counts = new Map([...text.matchAll(SAMPLE)].map(([, path = '', count]) => [path, Number(count)]));
    if (child?.pid && counts.size > 0) this.#byProcess.set(child.pid, counts);
  }

  of(path: string): number {
    return [...this.#byProcess.values()].reduce((sum, counts) => sum + (counts.get(path) ?? 0), 0);
  }
}
