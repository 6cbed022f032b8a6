import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { hostname } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { parseEnv } from 'node:util';
import { Client } from '@berthage/client';
import { type Joined, replacingItsShell } from '@berthage/contracts';
import { PYTHON_SDK } from '../bundle/shipped-sdks';
import { findLogin } from '../login';
import { readTextFile } from '../text-file';

export type Target = Record<'projectId' | 'environment', string>;

/** One worker's process, for which the CLI does what a runtime would: it gives it a token, and reports its exit. */
export class LocalWorker {
  /** How its process ended, once it has. */
  ending: string | undefined;
  private wasAskedToStop = false;
  private readonly left: Promise<void>;

  private constructor(
    private readonly client: Client,
    private readonly target: Target,
    private readonly joined: Joined,
    private readonly child: ChildProcess,
  ) {
    this.left = this.reportExit();
  }

  static async start(client: Client, target: Target, folder: string, command: string): Promise<LocalWorker> {
    const fromFile = variablesIn(join(folder, '.env'));
    const joined = await client.call('workerJoin', { body: { ...target, name: `berthage dev on ${hostname()}` } });
    const env = {
      ...fromFile,
      ...process.env,
      PATH: [join(folder, 'node_modules/.bin'), process.env.PATH].join(delimiter),
      PYTHONPATH: [process.env.PYTHONPATH, dirname(PYTHON_SDK.source)].filter(Boolean).join(delimiter),
      PYTHONUNBUFFERED: '1',
      BERTHAGE_TOKEN: undefined,
      BERTHAGE_URL: findLogin(process.env).url,
      BERTHAGE_WORKER_ID: joined.workerId,
      BERTHAGE_WORKER_TOKEN: joined.token,
    };
    // In a group of its own, so that Ctrl-C reaches only the CLI, which drains it.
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

  /** Drains it, and resolves once the server knows that it is gone. */
  stop(): Promise<void> {
    this.wasAskedToStop = true;
    this.child.kill('SIGTERM');
    return this.left;
  }

  kill(): void {
    try {
      if (this.child.pid !== undefined) process.kill(-this.child.pid, 'SIGKILL');
    } catch {
      // Nothing of it was left.
    }
  }

  async wasReady(): Promise<boolean> {
    const { items } = await this.client.call('listWorkers', { ...this.target, query: { status: 'exited' } });
    return items.some(({ id, readyAt }) => id === this.id && readyAt !== null);
  }

  private async reportExit(): Promise<void> {
    const [code, signal] = (await once(this.child, 'exit')) as [number | null, string | null];
    this.kill();
    const body = { reason: this.wasAskedToStop ? 'drained' : 'crashed' } as const;
    // Refused if the worker has said so itself.
    await new Client(findLogin(process.env).url, this.joined.token)
      .call('workerLeave', { body })
      .catch(() => undefined);
    this.ending = signal === null ? `exited with code ${code ?? ''}` : `was ended by ${signal}`;
  }
}

function variablesIn(path: string): object {
  return existsSync(path) ? parseEnv(readTextFile(path)) : {};
}
