import { spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ProcessRuntime } from '@berthage/runtimes';
import { expect, test } from 'vitest';
import { BIN, cleanEnv } from '../support/cli';
import { onTestFinished } from '../support/current-test';
import { loopbackServer } from '../support/loopback-server';
import { endProcess, until } from '../support/wait';
import { commandsIn, fileNameOf, pageAt } from './pages';

const PID_ON_PAGE = '11715';
const PAUSE_ON_PAGE = 'pause(30_000)';
/** A reader repeats these commands until they show what the page does. */
const ONLY_LOOKS = /^berthage (logs|runs show|env workers) /;

/** What a command has to print. `…` stands for anything, and so do the figures that differ from one time to the next. */
function patternOf(output) {
  const lineOf = (line) =>
    line
      .replace(/[$()*+.?[\\\]^{|}]/g, '\\$&')
      .replace(/…|\b\d+ (MiB|ms|s ago|s)\b|cgroup-v2|4820/g, '.*')
      .replace(/ +/g, ' +');
  return new RegExp(`^${output.map((line) => (line === '…' ? '[^]*?' : `${lineOf(line)}\\n`)).join('')}$`);
}

/** A shell that keeps its folder and variables from one command to the next. */
function openTerminal(env) {
  const shell = spawn('sh', { env, cwd: env.HOME });
  let printed = '';
  shell.stdout.on('data', (text) => (printed += text));
  onTestFinished(() => endProcess(shell, 'SIGINT'));
  return {
    printed: () => printed,
    leaveRunning: (command) => shell.stdin.write(`exec ${command} 2>&1\n`),
    async run(command) {
      printed = '';
      shell.stdin.write(`{ ${command}; } </dev/null 2>&1; echo "[exit $?]"\n`);
      const [, output, code] = await until(() => /^([^]*)\[exit (\d+)\]\n$/.exec(printed));
      expect(code, `${command}\n${output}`).toBe('0');
      return output;
    },
  };
}

/** The test kills this process, so its id comes from the server's JSON, and is never parsed out of a table. */
async function onlyWorkersPid(terminal) {
  const [worker] = await until(
    async () => JSON.parse(await terminal.run('berthage env workers preview --json')).items,
    (workers) => workers.length === 1 && workers[0].pid !== null,
  );
  return worker.pid;
}

/** A home folder as the tutorial's first command leaves it. `npm run test:package` tests the install itself. */
function homeWithBerthage() {
  const home = mkdtempSync(join(tmpdir(), 'berthage-tutorial-'));
  mkdirSync(join(home, '.local/bin'), { recursive: true });
  const script = `#!/bin/sh\nexec '${process.execPath}' --liftoff-only --wasm-lazy-compilation --no-opt '${BIN}' "$@"\n`;
  writeFileSync(join(home, '.local/bin/berthage'), script, { mode: 0o755 });
  onTestFinished(async () => {
    const dataDir = join(home, '.local/share/berthage');
    const runtime = new ProcessRuntime({ dataDir, enforcement: 'auto', sandbox: 'none', firstWorkerUid: 2_000_000 });
    await runtime.close({ removeWorkers: true });
    rmSync(home, { recursive: true });
  });
  return home;
}

test('each command of the tutorial prints what the page shows', async () => {
  const [install, serverBlock, ...blocks] = pageAt('docs/tutorial.md').blocks;
  expect(install.source).toMatch(/^npm install --global --prefix ~\/.local /);
  const home = homeWithBerthage();
  const env = cleanEnv(home);

  const [setPath, startServer] = commandsIn(serverBlock);
  const server = openTerminal(env);
  await server.run(setPath.command);
  server.leaveRunning(`${startServer.command} --port 0`);
  await until(server.printed, (printed) => printed.includes('is listening on'));
  expect(server.printed()).toMatch(patternOf(startServer.output));

  // In place of the 30 seconds, the tool's first call waits until it is killed, and its second does not wait.
  let calls = 0;
  const gate = await loopbackServer((_request, response) => ++calls > 1 && response.end());

  const terminal = openTerminal(env);
  let pid;
  for (const block of blocks) {
    if (block.language === 'js') {
      expect(block.source).toContain(PAUSE_ON_PAGE);
      writeFileSync(join(home, 'refunds', fileNameOf(block)), block.source.replace(PAUSE_ON_PAGE, `fetch('${gate}')`));
    }
    if (block.source.includes(PID_ON_PAGE)) pid ??= await onlyWorkersPid(terminal);
    for (const { command, output } of commandsIn({ ...block, source: block.source.replace(PID_ON_PAGE, pid) })) {
      const pattern = patternOf(output);
      if (command.startsWith('kill ')) await until(() => calls === 1);
      const printed = await until(
        () => terminal.run(command),
        (seen) => !ONLY_LOOKS.test(command) || pattern.test(seen),
      );
      expect(printed, command).toMatch(pattern);
    }
  }
  expect(calls).toBe(2);
});
