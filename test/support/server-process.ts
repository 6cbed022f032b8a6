import { spawn } from 'node:child_process';
import { BIN } from './cli';
import { endProcess, until } from './wait';

/**
 * Optimizing the WebAssembly of Prisma and of the embedded database takes seconds of CPU, which a test's server does not live to
 * earn back. Optimizing its JavaScript pays only if it `worksLong`, which means for more than about 15 s of CPU. The benchmark,
 * the demo and the long chaos run do without these flags.
 */
function nodeFlags({ worksLong }) {
  if (!process.env.VITEST) return [];
  return ['--liftoff-only', '--wasm-lazy-compilation', ...(worksLong ? [] : ['--no-opt'])];
}

/** A `berthage server` that can be stopped, killed and started again on the same port and folder. `launcher` is a command that executes it. */
export class ServerProcess {
  stdout = '';
  log = '';

  constructor({ role, port, dataDir, env, bin = BIN, worksLong, launcher = [] }) {
    Object.assign(this, { role, port, dataDir, env, bin, worksLong, launcher, url: `http://127.0.0.1:${port}` });
  }

  async start() {
    this.stdout = '';
    const args = [this.bin, 'server', '--role', this.role, '--port', String(this.port), '--data-dir', this.dataDir];
    const [program, ...words] = [...this.launcher, process.execPath, ...nodeFlags(this), ...args];
    const child = (this.child = spawn(program, words, {
      env: this.env,
      stdio: ['ignore', 'pipe', 'pipe'],
    }));
    child.stdout.on('data', (text) => (this.stdout += text));
    child.stderr.on('data', (text) => (this.log += text));
    await until(() => {
      if (child.exitCode !== null) throw new Error(`The server exited with ${child.exitCode}:\n${this.log}`);
      return this.stdout.includes('is listening on');
    });
  }

  /** Lines that show a fault of the server's own: an error that it logged, or anything that is not a log line. */
  get faults() {
    return this.log.split('\n').filter((line) => line !== '' && !/^\{"level":"(debug|info|warn)"/.test(line));
  }

  async stop(signal = 'SIGTERM') {
    if (this.child === undefined) return;
    this.child.kill('SIGCONT');
    await endProcess(this.child, signal);
  }

  kill() {
    return this.stop('SIGKILL');
  }
}
