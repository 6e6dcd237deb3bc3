import { defineConfig } from 'vitest/config';
import base from '../vitest.config.js';
import deployments from './deployments/vitest.config.js';

/** The tests of `npm test`, the tutorial and the example in one run, since the last two alone leave a core idle. */
export default defineConfig({
  test: {
    ...base.test,
    include: ['test/**/*.test.ts', 'test/deployments/*-install.deployment.ts'],
    globalSetup: deployments.test.globalSetup,
  },
});
