import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { brotliCompressSync, constants, gzipSync } from 'node:zlib';
import react from '@vitejs/plugin-react';
import { defineConfig, type Plugin } from 'vite';

const SERVER_URL = process.env.BERTHAGE_URL ?? 'http://127.0.0.1:4820';
const OUT_DIR = join(import.meta.dirname, '../../dist/studio');

/** The server sends these files as they are, and so spends no time on compressing. */
const precompress: Plugin = {
  name: 'precompress',
  writeBundle(_options, bundle) {
    for (const name of Object.keys(bundle).filter((file) => file.startsWith('assets/'))) {
      const path = join(OUT_DIR, name);
      const bytes = readFileSync(path);
      writeFileSync(`${path}.gz`, gzipSync(bytes, { level: 9 }));
      writeFileSync(`${path}.br`, brotliCompressSync(bytes, { params: { [constants.BROTLI_PARAM_QUALITY]: 9 } }));
    }
  },
};

export default defineConfig({
  root: import.meta.dirname,
  plugins: [react(), precompress],
  resolve: { tsconfigPaths: true },
  server: {
    host: '127.0.0.1',
    // The server takes its own address from the Host header. Left as it is, that header keeps sign-in links,
    // redirects and the check against cross-site requests on Vite's port.
    proxy: { '^/(v1|docs)': { target: SERVER_URL, changeOrigin: false } },
  },
  build: {
    outDir: OUT_DIR,
    emptyOutDir: true,
    reportCompressedSize: false,
    // The content security policy allows no `data:` URL.
    assetsInlineLimit: 0,
    // These browsers have light-dark(), which the themes rest on, so Vite does not rewrite it.
    cssTarget: ['chrome123', 'firefox120', 'safari17.5'],
    modulePreload: { polyfill: false },
    rolldownOptions: {
      // dotenv requires a few of Node's modules, which `parse`, the only part that Studio calls, does not use.
      onLog: (level, log, report) => {
        if (!/externalized.*node_modules\/dotenv\//.test(log.message)) report(level, log);
      },
      // Studio uses no schema, so this keeps zod and the other imports of contracts out of the browser.
      treeshake: {
        moduleSideEffects: (id) => !/libs\/shared\/contracts|node_modules\/(zod|yaml|dotenv|@exodus)\//.test(id),
      },
    },
  },
});
