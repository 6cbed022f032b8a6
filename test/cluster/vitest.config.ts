import { defineConfig } from 'vitest/config';

// The guest's processor is emulated, so everything in it takes many times as long.
const PATIENCE_MS = 1_200_000;

export default defineConfig({
  resolve: { tsconfigPaths: true },
  test: {
    include: ['test/cluster/*.test.ts'],
    globalSetup: ['test/cluster/build-guest.ts', 'test/support/global-setup.ts'],
    env: { BERTHAGE_TEST_GIVE_UP_MS: String(PATIENCE_MS), BERTHAGE_TEST_LOOK_EVERY_MS: '500' },
    testTimeout: 2 * PATIENCE_MS,
    hookTimeout: 3 * PATIENCE_MS,
    // Each of the two guests keeps one core busy.
    maxWorkers: 2,
    reporters: 'verbose',
  },
});
