import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { build } from 'rolldown';

/**
 * Loads a module and all that it imports as one file, outside vitest. Vitest turns each use of an import into a call of a getter,
 * which halves the speed of code that computes for seconds.
 */
export async function importBundled(path) {
  // The bundle finds its packages only from inside the repository.
  mkdirSync('node_modules/.cache', { recursive: true });
  const folder = mkdtempSync(resolve('node_modules/.cache/bundled-'));
  const file = join(folder, 'bundle.cjs');
  try {
    await build({
      input: resolve(path),
      platform: 'node',
      tsconfig: 'tsconfig.json',
      external: /^(?!@berthage\/|@oxc-project\/)[@a-z]/,
      output: { file, format: 'cjs', codeSplitting: false },
    });
    return createRequire(import.meta.url)(file);
  } finally {
    rmSync(folder, { recursive: true });
  }
}
