// Runs a TypeScript script on any supported Node: node tools/run.mjs SCRIPT [ARGUMENTS]
import { basename, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build } from 'rolldown';

const [script] = process.argv.splice(2, 1);
const dir = resolve('node_modules/.cache/scripts', script);
await build({
  input: resolve(script),
  platform: 'node',
  tsconfig: 'tsconfig.json',
  external: /^(?!@berthage\/|@oxc-project\/)[@a-z]/,
  output: { dir, sourcemap: true },
});
process.setSourceMapsEnabled(true);
await import(pathToFileURL(resolve(dir, `${basename(script, '.ts')}.js`)).href);
