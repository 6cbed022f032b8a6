// Runs once before the tests, which then boot their guests from the same disk.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CACHE, cached, installTools, run } from './tools';

const RECIPE = 'test/cluster/guest';

const build = (script, ...args) => run('bash', [join(RECIPE, script), CACHE, ...args]);

export default async function buildGuest() {
  const folder = mkdtempSync(join(tmpdir(), 'berthage-app-'));
  const app = join(folder, 'app');
  try {
    await Promise.all([
      installTools(),
      cached('system', [join(RECIPE, 'build-system.sh')], () => build('build-system.sh')),
      run('sh', ['deploy/assemble.sh', app]),
    ]);
    // Optimizing its code would cost each server in the guest minutes, which it does not live to earn back.
    const node = 'node --liftoff-only --wasm-lazy-compilation --no-opt';
    writeFileSync(join(app, 'bin/berthage'), `#!/bin/sh\nexec ${node} /opt/berthage/dist/cli.js "$@"\n`);
    await cached('disk', [RECIPE, app], () => build('build-disk.sh', app));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
