import { join } from 'node:path';
import { defineConfig } from 'vitest/config';
import { ROOT } from './test/support/programs.js';
import { SlowFirst } from './test/support/sequencer.js';
import { Summary } from './test/support/summary.js';

// A worker lives through the whole run, and V8's small first heap would have it collect garbage more often.
const ROOMY_HEAP = ['--min-semi-space-size=64', '--max-semi-space-size=64', '--initial-old-space-size=800'];

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/support/global-setup.ts',
    reporters: ['default', new Summary()],
    // Tests spend much of their time waiting for leases and other processes, so it takes four to fill two cores.
    maxWorkers: 4,
    sequence: { sequencer: SlowFirst },
    execArgv: ['--require', join(ROOT, 'test/support/v8-flags.cjs'), ...ROOMY_HEAP],
    // Tests keep no state in modules, and loading them afresh for each file costs minutes.
    isolate: false,
    unstubEnvs: true,
    testTimeout: 90_000,
    hookTimeout: 90_000,
    // Node itself loads the build, as it does for a user.
    server: { deps: { external: [/\/dist\/(esm|cjs)\//] } },
  },
});
