import { resolve } from 'node:path';
import type * as Server from '@berthage/server';
import type { Command } from 'commander';
import { Failure } from './failure';
import { defaultDataDir } from './login';

export interface LocalOptions {
  dataDir?: string;
}

export function withDataDir(command: Command): Command {
  return command.option('--data-dir <dir>', "the server's data folder (default: ~/.local/share/berthage)");
}

/** For a command that works on the server's own database and folder, not through the API. Only these load the server's code. */
export async function onThisHost<Result>(
  { dataDir = defaultDataDir(process.env) }: LocalOptions,
  version: string,
  work: (server: typeof Server, host: Server.Host) => Promise<Result>,
): Promise<Result> {
  const server = await import('@berthage/server');
  try {
    return await work(server, { dataDir: resolve(dataDir), version });
  } catch (error) {
    throw error instanceof server.StartupError ? new Failure(error.message) : error;
  }
}
