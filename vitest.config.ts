import { defineConfig } from 'vitest/config';

const SLOW_MODES = ['full', 'long'];

// `npm run test:full` and `test:long` pass their name as the mode, and run the files that `npm test` leaves out.
export default defineConfig(({ mode }) => {
  const isSlow = SLOW_MODES.includes(mode);
  const files = isSlow ? `*.${mode}.test.ts` : '*.test.ts';
  // The benchmark installs its peers beneath test/, and some of their packages come with tests.
  const skipped = ['**/node_modules/**', ...(isSlow ? [] : SLOW_MODES.map((name) => `**/*.${name}.test.ts`))];
  return {
    resolve: { tsconfigPaths: true },
    test: {
      // The limits only end a test that hangs. No test passes or fails by its speed.
      testTimeout: 400_000,
      hookTimeout: 400_000,
      // Tests spend much of their time waiting for workers and timers, so it takes several at once to keep two cores busy.
      maxWorkers: 4,
      maxConcurrency: 3,
      // Importing the server's libraries afresh would cost each file seconds.
      isolate: false,
      projects: [
        {
          extends: true,
          test: {
            name: 'unit',
            include: [`{apps,libs}/**/${files}`, `test/simulation/${files}`],
            exclude: skipped,
          },
        },
        {
          extends: true,
          test: {
            name: 'end-to-end',
            include: [`test/**/${files}`],
            exclude: ['test/simulation/**', 'test/cluster/**', ...skipped],
            globalSetup: 'test/support/global-setup.ts',
            setupFiles: 'test/support/setup.ts',
          },
        },
      ],
    },
  };
});
