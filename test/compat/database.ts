import { execFileSync } from 'node:child_process';
import { programPath } from '../support/programs.js';

/** Plain SQL, without what names the server's version or differs from run to run. */
export function dump(databaseUrl: string, ...flags: string[]): string {
  const args = ['--no-owner', '--no-privileges', ...flags, databaseUrl];
  return String(execFileSync(programPath('postgres', 'pg_dump'), args, { timeout: 30_000 }))
    .replace(/^(--( .*)?|\\(un)?restrict .*|SET transaction_timeout.*)\n/gm, '')
    .replace(/\n{3,}/g, '\n\n');
}

export function restore(databaseUrl: string, input: string): void {
  const args = ['--no-psqlrc', '--quiet', '--set=ON_ERROR_STOP=1', databaseUrl];
  execFileSync(programPath('postgres', 'psql'), args, { input, timeout: 30_000, stdio: 'pipe' });
}
