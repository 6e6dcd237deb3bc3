import { readFileSync } from 'node:fs';

const TICK_MICROS = 10_000;

/** The fields of a process's line in /proc, from its state on. */
function statOf(pid: number | string): number[] {
  return (readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1] ?? '').split(' ').map(Number);
}

/** The CPU time of a process and all that it has started, living or ended. It needs Linux. */
export function cpuMicros(pid: number | string): number {
  try {
    const ticks = statOf(pid).slice(11, 15);
    const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? [];
    return [...ticks.map((count) => count * TICK_MICROS), ...children.map(cpuMicros)].reduce((a, b) => a + b);
  } catch (error) {
    // A child may end between the two reads. Its time is then its parent's.
    if ((error as NodeJS.ErrnoException).code === 'ENOENT' && process.platform === 'linux') return 0;
    throw error;
  }
}

/** The CPU time of a whole Postgres, but for the backend that the bench itself uses. */
export function postgresCpuMicros(ownBackend: number): number {
  return cpuMicros(statOf(ownBackend)[1] as number) - cpuMicros(ownBackend);
}
