// Each process notes when its throttled work starts and ends, in a file of its own that outlives a kill.
// The provider's time of arrival would not do, since calls that left a span apart can arrive together.
import { appendFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Run } from '../checker/evidence.js';

const PREFIX = 'runs-';

type Note = { run: number; ms: number } & ({ kind: 'start'; throttle: string; scope: string } | { kind: 'end' });

let runs = 0;

/** The machine's monotonic clock. All processes share it, and a wrong wall clock does not move it. */
export function steadyMs(): number {
  return Number(process.hrtime.bigint() / 1000n) / 1000;
}

function write(note: Note): void {
  appendFileSync(`${PREFIX}${process.pid}`, `${JSON.stringify(note)}\n`);
}

/** Call it first thing in throttled work. The run ends when `work` does, or when the product tells it to stop. */
export async function noted<Value>(
  throttle: { name: string } | undefined,
  { scope, signal }: { scope: string; signal: AbortSignal },
  work: () => Promise<Value>,
): Promise<Value> {
  if (!throttle) return work();
  const run = runs++;
  write({ kind: 'start', run, ms: steadyMs(), throttle: throttle.name, scope });
  const end = (): void => write({ kind: 'end', run, ms: steadyMs() });
  signal.addEventListener('abort', end);
  try {
    return await work();
  } finally {
    signal.removeEventListener('abort', end);
    if (!signal.aborted) end();
  }
}

/** A run that was killed counts until the last note of its process, which is as long as it is known to have lived. */
export function readRuns(folder: string): Run[] {
  return readdirSync(folder)
    .filter((name) => name.startsWith(PREFIX))
    .flatMap((name) => {
      const pid = Number(name.slice(PREFIX.length));
      const lines = readFileSync(join(folder, name), 'utf8').split('\n').slice(0, -1);
      const notes: Note[] = lines.map((line) => JSON.parse(line));
      const ends = new Map(notes.filter(({ kind }) => kind === 'end').map(({ run, ms }) => [run, ms]));
      const lastMs = notes.at(-1)?.ms ?? 0;
      return notes
        .filter((note) => note.kind === 'start')
        .map(({ run, ms, throttle, scope }) => ({ throttle, scope, pid, startMs: ms, endMs: ends.get(run) ?? lastMs }));
    });
}
