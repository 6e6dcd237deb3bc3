/** The pause after `failures` earlier ones: it doubles each time, and is between half and all of its length. */
export function backoffMs({ baseMs, maxMs }: { baseMs: number; maxMs: number }, failures: number): number {
  return (Math.min(maxMs, baseMs * 2 ** Math.min(failures, 40)) * (1 + Math.random())) / 2;
}
