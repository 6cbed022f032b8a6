import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { brotliCompressSync, constants, gzipSync } from 'node:zlib';
import { build } from 'rolldown';

const SOURCE = 'apps/studio';
const TARGET = 'dist/studio';

/** Each asset is named by its content, so that browsers can keep it for ever, and is compressed once, here. */
export async function buildStudio(treeshake) {
  const { output } = await build({
    input: `./${SOURCE}/src/main.tsx`,
    platform: 'browser',
    tsconfig: `${SOURCE}/tsconfig.json`,
    transform: { define: { 'process.env.NODE_ENV': '"production"' } },
    treeshake,
    checks: { moduleLevelDirective: false },
    output: { minify: true },
    write: false,
  });
  const styles = readdirSync(`${SOURCE}/src/styles`).sort();
  const assets = {
    'icon.svg': readFileSync(`${SOURCE}/icon.svg`, 'utf8'),
    'studio.css': styles.map((name) => readFileSync(`${SOURCE}/src/styles/${name}`, 'utf8')).join('\n'),
    'studio.js': output[0].code,
  };

  mkdirSync(`${TARGET}/assets`, { recursive: true });
  const renamed = new Map();
  const withNewNames = (text) => text.replace(/\/assets\/\w+\.\w+/g, (path) => renamed.get(path) ?? path);
  for (const [name, source] of Object.entries(assets)) {
    const text = withNewNames(source);
    const path = `/assets/${name.replace('.', `-${createHash('sha256').update(text).digest('hex').slice(0, 10)}.`)}`;
    renamed.set(`/assets/${name}`, path);
    writeFileSync(TARGET + path, text);
    writeFileSync(`${TARGET}${path}.gz`, gzipSync(text, { level: 9 }));
    writeFileSync(`${TARGET}${path}.br`, brotliCompressSync(text, { params: { [constants.BROTLI_PARAM_QUALITY]: 9 } }));
  }
  writeFileSync(`${TARGET}/index.html`, withNewNames(readFileSync(`${SOURCE}/index.html`, 'utf8')));
}
