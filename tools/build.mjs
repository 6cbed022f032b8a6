import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { build } from 'rolldown';
import { bundledLicenses } from './bundled-licenses.mjs';

const { version, license, engines, dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const common = {
  transform: { define: { BERTHAGE_VERSION: JSON.stringify(version) } },
  // Keeps what contracts imports out of the SDK, and out of the start of CLI commands that need no schema.
  treeshake: {
    moduleSideEffects: [
      {
        test: /libs\/shared\/contracts|node_modules\/yaml\/|^(zod|yaml|dotenv|shell-quote)$|^@exodus\//,
        sideEffects: false,
      },
    ],
  },
  platform: 'node',
  tsconfig: 'tsconfig.json',
  external: /^(?!@berthage\/|@oxc-project\/)[@a-z]/,
};

async function run(tool, ...args) {
  // Under any other NODE_ENV, Vite would bundle React's development build.
  const env = { ...process.env, NODE_ENV: 'production' };
  const [status] = await once(spawn(`node_modules/${tool}`, args, { stdio: 'inherit', env }), 'exit');
  if (status !== 0) throw new Error(`${tool} ${args.join(' ')} failed.`);
}

rmSync('dist', { recursive: true, force: true });

// Studio and the SDK's types are built in processes of their own, beside the bundles below.
const alongside = Promise.all([
  run('.bin/vite', 'build', 'apps/studio', '--logLevel', 'warn'),
  run('typescript-native/bin/tsc', '-p', 'libs/sdk/typescript/tsconfig.types.json'),
]);

// Nest and BullMQ import these for features that Berthage does not use.
const UNUSED =
  /^(@nestjs\/(microservices|websockets|platform-express)|@fastify\/(multipart|view)|class-(validator|transformer)|@valkey\/)/;

await build({
  ...common,
  // Node takes over a second to load Nest, Fastify and BullMQ file by file. So the packages that are not among `dependencies` are bundled.
  external: [UNUSED, new RegExp(`^(${Object.keys(dependencies).join('|')})(/|$)`)],
  plugins: [bundledLicenses],
  input: {
    cli: './apps/cli/src/main.ts',
    // Tests call this one, to run commands in their own process.
    'run-cli': './apps/cli/src/run-cli.ts',
    'memory-guard': './libs/runtimes/src/process/growth/thread.ts',
    'embedded-database': './libs/server/platform/src/database/embedded/thread.ts',
  },
  output: { dir: 'dist', chunkFileNames: '[name]-[hash].js', sourcemap: true, keepNames: true, comments: false },
});

const sdkEntries = ['index', 'ai', 'client', 'serverless', 'testing'];
const entriesOf = (names) => Object.fromEntries(names.map((name) => [name, `./libs/sdk/typescript/src/${name}.ts`]));
// A browser loads the client as one file, so it must share no chunk with the other entries.
await build({ ...common, input: entriesOf(['client']), output: { dir: 'dist/sdk' } });
await build({
  ...common,
  input: {
    ...entriesOf(sdkEntries.filter((name) => name !== 'client')),
    monitor: './libs/sdk/typescript/src/monitor/thread.ts',
  },
  output: { dir: 'dist/sdk', chunkFileNames: '[name].js' },
});
const exports = Object.fromEntries(
  sdkEntries.map((name) => [
    name === 'index' ? '.' : `./${name}`,
    { types: `./types/${name}.d.ts`, default: `./${name}.js` },
  ]),
);
const description = 'Write AI agents that Berthage can kill, move and resume';
const sdkPackage = { name: '@berthage/sdk', version, description, license, engines, type: 'module', exports };
writeFileSync('dist/sdk/package.json', `${JSON.stringify(sdkPackage, null, 2)}\n`);
cpSync('libs/sdk/typescript/README.md', 'dist/sdk/README.md');
cpSync('LICENSE', 'dist/sdk/LICENSE');
cpSync('libs/sdk/python/src/berthage/can-grow', 'dist/sdk/can-grow');

cpSync('libs/sdk/python', 'dist/sdk-python', { recursive: true, filter: (path) => !/(__pycache__|tests)$/.test(path) });
cpSync('LICENSE', 'dist/sdk-python/LICENSE');

await alongside;
