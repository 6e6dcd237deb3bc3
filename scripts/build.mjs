import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { buildDashboard } from './build-dashboard.mjs';
import './compile-migrations.mjs';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const tsc = join(dirname(createRequire(import.meta.url).resolve('typescript/package.json')), 'bin/tsc');

rmSync('dist', { recursive: true, force: true });
for (const format of ['esm', 'cjs']) {
  // Each of tsc's four checkers would work out the libraries' types afresh, which is most of the work.
  execFileSync(process.execPath, [tsc, '-p', `scripts/tsconfig.${format}.json`, '--checkers', '1'], {
    stdio: 'inherit',
  });
}
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
await buildDashboard('src/dashboard', 'dist/dashboard');
if (existsSync('dist/esm/cli/main.js')) chmodSync('dist/esm/cli/main.js', 0o755);
