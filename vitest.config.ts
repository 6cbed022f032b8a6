import { defineConfig } from 'vitest/config';

export default defineConfig({
  resolve: { tsconfigPaths: true },
  test: {
    // The limits only end a test that hangs. No test passes or fails by its speed.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
    // Importing the server's libraries afresh would cost each file seconds.
    isolate: false,
    projects: [
      { extends: true, test: { name: 'unit', include: ['{apps,libs}/**/*.test.ts', 'test/simulation/*.test.ts'] } },
      {
        extends: true,
        test: {
          name: 'end-to-end',
          include: ['test/**/*.test.ts'],
          exclude: ['test/simulation/**', 'test/cluster/**'],
          globalSetup: 'test/support/global-setup.ts',
        },
      },
    ],
  },
});
