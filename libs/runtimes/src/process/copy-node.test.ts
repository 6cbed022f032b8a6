import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { copyNode } from './copy-node';

test('a copy of Node gets the libraries that it loads from its own prefix, and no other file', () => {
  const folder = mkdtempSync(join(tmpdir(), 'berthage-node-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const path of ['conda/bin', 'conda/lib', 'copy/bin', 'copy/lib'])
    mkdirSync(join(folder, path), { recursive: true });
  for (const name of ['libnode.so', 'libz.so', 'unused.so']) writeFileSync(join(folder, 'conda/lib', name), '');
  // The Node 24 of conda-forge lists its libraries in these forms.
  const lib = `${folder}/conda/bin/../lib`;
  const loaded = ['linux-vdso.so.1', `${lib}/libnode.so`, '/lib/x86_64-linux-gnu/libc.so.6', `${lib}/./libz.so`];
  writeFileSync(join(folder, 'conda/bin/node'), `#!/bin/sh\necho '${loaded.join('\n')}'\n`, { mode: 0o755 });

  copyNode(join(folder, 'conda/bin/node'), join(folder, 'copy'));
  const copied = readdirSync(join(folder, 'copy'), { recursive: true }).sort();
  expect(copied).toEqual(['bin', 'bin/node', 'lib', 'lib/libnode.so', 'lib/libz.so']);
});
