// Installs and builds whatever is out of date. It runs before the install, so it imports only Node's own modules.
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

function filesUnder(path) {
  if (!statSync(path).isDirectory()) return [path];
  return readdirSync(path).flatMap((name) => filesUnder(join(path, name)));
}

function refresh({ label, inputs, stamp, command, env, isDone = false }) {
  const hash = createHash('sha256');
  for (const file of inputs.flatMap(filesUnder).filter((path) => !path.endsWith('.test.ts'))) {
    hash.update(file).update(readFileSync(file));
  }
  const digest = hash.digest('hex');
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === digest) return;
  if (isDone) return writeFileSync(stamp, digest);

  console.error(`${label}…`);
  // Standard output is left to the command that follows, which may be printing JSON.
  const { status } = spawnSync(command[0], command.slice(1), {
    stdio: ['ignore', process.stderr, process.stderr],
    // `npm pack --dry-run` and `npm install --global` pass their flags down, and they are not meant for these commands.
    env: { ...process.env, npm_config_dry_run: 'false', npm_config_global: 'false', ...env },
  });
  if (status !== 0) {
    console.error(`${command.join(' ')} failed.`);
    process.exit(1);
  }
  writeFileSync(stamp, digest);
}

refresh({
  label: 'Installing packages',
  inputs: ['package-lock.json'],
  stamp: 'node_modules/.stamp',
  command: ['npm', 'ci', '--include=dev', '--ignore-scripts', '--loglevel=error'],
  // As the `prepare` script, this runs at the end of an install, in a clone or from a git URL.
  isDone: ['install', 'ci'].includes(process.env.npm_command) && existsSync('node_modules/rolldown'),
});
refresh({
  label: 'Generating the database client',
  inputs: ['package-lock.json', 'prisma/schema'],
  stamp: 'libs/server/platform/src/generated/.stamp',
  command: ['node_modules/.bin/prisma', 'generate', '--no-hints', '--schema', 'prisma/schema'],
  // `generate` never runs the schema engine, but downloads it unless this names some executable.
  env: { PRISMA_SCHEMA_ENGINE_BINARY: process.execPath, CHECKPOINT_DISABLE: '1', PRISMA_HIDE_UPDATE_MESSAGE: '1' },
});
refresh({
  label: 'Building',
  inputs: ['package.json', 'package-lock.json', 'apps', 'libs', 'tools/build.mjs', 'tools/bundled-licenses.mjs'],
  stamp: 'dist/.stamp',
  command: [process.execPath, 'tools/build.mjs'],
});
