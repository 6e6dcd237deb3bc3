import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.js';

export default defineConfig({
  test: {
    ...base.test,
    include: ['test/deployments/*.deployment.ts'],
    globalSetup: [base.test.globalSetup, 'test/deployments/rig/pack-folder.ts'].flat(),
    maxWorkers: 1,
    testTimeout: 900_000,
  },
});
