import { defineConfig } from 'vitest/config';
import base from '../vitest.config.js';
import deployments from './deployments/vitest.config.js';

/** The tests of `npm test` and the example in one run, since the example alone leaves a core idle. */
export default defineConfig({
  test: {
    ...base.test,
    include: ['test/**/*.test.ts', 'test/deployments/example-install.deployment.ts'],
    globalSetup: deployments.test.globalSetup,
  },
});
