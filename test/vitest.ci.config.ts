import { defineConfig } from 'vitest/config';
import base from '../vitest.config.js';
import deployments from './deployments/vitest.config.js';

/** The tests of `npm test` and of `npm run test:install` in one run, since the latter alone leave a core idle. */
export default defineConfig({
  test: {
    ...base.test,
    include: ['test/**/*.test.ts', 'test/deployments/*install.deployment.ts'],
    globalSetup: deployments.test.globalSetup,
  },
});
