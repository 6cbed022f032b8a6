import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { hostname } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { Client, UnreachableError } from '@berthage/client';
import { formatDuration, type Joined, replacingItsShell } from '@berthage/contracts';
import { PYTHON_SDK } from '../bundle/shipped-sdks';
import { findLogin } from '../login';
import { sayBelowOutput } from './say';
import { variablesFor } from './variables';

const ASK_SERVER_EVERY_MS = 1000;
/** The least time that code after `serve` gets. An environment with a longer drain grace gives it that. */
const MIN_TIME_TO_EXIT_MS = 10_000;

export type Target = Record<'projectId' | 'environment', string>;

/** One worker's process, for which the CLI does what a runtime would: it gives it a token, and reports its exit. */
export class LocalWorker {
  /** How its process ended, once it has. */
  ending: string | undefined;
  private wasAskedToStop = false;
  /** Whether the server counts the worker as gone. Its process may still be running the code after `serve`. */
  private hasLeft = false;
  private wasKilled = false;
  private readonly ended: Promise<string>;

  private constructor(
    private readonly client: Client,
    private readonly target: Target,
    private readonly joined: Joined,
    private readonly child: ChildProcess,
  ) {
    this.ended = this.reportExit();
    void this.killIfItLingers();
  }

  static async start(client: Client, target: Target, folder: string, command: string): Promise<LocalWorker> {
    const variables = variablesFor(folder);
    const joined = await client.call('workerJoin', { body: { ...target, name: `berthage dev on ${hostname()}` } });
    const env = {
      ...variables,
      PATH: [join(folder, 'node_modules/.bin'), process.env.PATH].join(delimiter),
      PYTHONPATH: [variables.PYTHONPATH, dirname(PYTHON_SDK.source)].filter(Boolean).join(delimiter),
      PYTHONUNBUFFERED: '1',
      BERTHAGE_TOKEN: undefined,
      BERTHAGE_URL: findLogin(process.env).url,
      BERTHAGE_WORKER_ID: joined.workerId,
      BERTHAGE_WORKER_TOKEN: joined.token,
    };
    // The worker gets a process group of its own, so that Ctrl-C reaches only the CLI, which drains it.
    const child = spawn('/bin/sh', ['-c', replacingItsShell(command)], {
      cwd: folder,
      env,
      detached: true,
      stdio: ['ignore', 'inherit', 'inherit'],
    });
    return new LocalWorker(client, target, joined, child);
  }

  get id(): string {
    return this.joined.workerId;
  }

  /** Drains the worker, and resolves with how it ended once the server knows that it is gone. */
  stop(): Promise<string> {
    this.wasAskedToStop = true;
    // After `serve` has returned, the signal would cut off the code that follows it.
    if (!this.hasLeft) this.child.kill('SIGTERM');
    return this.ended;
  }

  kill(): void {
    this.wasKilled = true;
    this.signalGroup('SIGKILL');
  }

  async wasReady(): Promise<boolean> {
    const { items } = await this.client.call('listWorkers', { ...this.target, query: { status: 'exited' } });
    return items.some(({ id, readyAt }) => id === this.id && readyAt !== null);
  }

  private async reportExit(): Promise<string> {
    const [code, signal] = (await once(this.child, 'exit')) as [number | null, string | null];
    const asWorker = new Client(findLogin(process.env).url, this.joined.token);
    // A shell around the worker, as in `node worker.js | tee log`, dies of SIGTERM without passing it on. The server
    // drains the worker then, since a signal to the whole group would also end the processes of its open calls.
    const leftWorkerBehind = this.wasAskedToStop && signal === 'SIGTERM' && this.signalGroup(0);
    if (leftWorkerBehind) {
      await asWorker.call('workerDrain', { body: {} }).catch((error: unknown) => {
        if (error instanceof UnreachableError) this.kill();
      });
      while (!this.wasKilled && this.signalGroup(0)) await pause(50);
    }
    this.kill();
    // This reports the exit. The server refuses it if the worker has already said that it left.
    await asWorker
      .call('workerLeave', { body: { reason: this.wasAskedToStop ? 'drained' : 'crashed' } })
      .catch(() => undefined);
    if (leftWorkerBehind) return (this.ending = 'has stopped');
    return (this.ending = signal === null ? `exited with code ${code ?? ''}` : `was ended by ${signal}`);
  }

  /** A timer or a socket can keep the process alive after `serve` has returned, and no other worker would ever start. */
  private async killIfItLingers(): Promise<void> {
    let allowedMs: number | undefined;
    while (allowedMs === undefined) {
      await pause(ASK_SERVER_EVERY_MS, undefined, { ref: false });
      if (this.wasKilled) return;
      // A server that does not answer is asked again.
      allowedMs = await this.timeToExitIfLeft().catch(() => undefined);
    }
    await pause(allowedMs, undefined, { ref: false });
    if (this.wasKilled) return;
    sayBelowOutput(`the worker is still running ${formatDuration(allowedMs)} after it stopped taking runs; killing it`);
    this.kill();
  }

  private async timeToExitIfLeft(): Promise<number | undefined> {
    const live = await this.client.all('listWorkers', this.target);
    if (live.some(({ id }) => id === this.id)) return undefined;
    this.hasLeft = true;
    return Math.max(MIN_TIME_TO_EXIT_MS, (await this.client.call('getEnvironment', this.target)).drainGraceMs);
  }

  /** Signals the worker's process group, and returns false if nothing is left of it. The signal 0 only checks that. */
  private signalGroup(signal: 'SIGKILL' | 0): boolean {
    try {
      return this.child.pid !== undefined && process.kill(-this.child.pid, signal);
    } catch {
      return false;
    }
  }
}
