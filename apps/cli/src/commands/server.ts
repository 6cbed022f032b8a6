import { resolve } from 'node:path';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { wholeNumber } from '../arguments';
import { Failure, UsageFailure } from '../failure';
import { withDataDir } from '../local';
import { defaultDataDir } from '../login';

/**
 * A second signal within this time counts as the same one. Under npm, Ctrl-C arrives twice: from the terminal, and from
 * npm.
 */
const SAME_SIGNAL_MS = 500;

interface Options {
  port: number;
  host: string;
  dataDir?: string;
  role: 'all' | 'api' | 'controller';
  demo?: boolean;
}

function portNumber(text: string): number {
  if (wholeNumber(text) > 65_535) throw new InvalidArgumentError('It must be at most 65535.');
  return Number(text);
}

export function addServerCommand(program: Command, version: string): void {
  withDataDir(program.command('server'))
    .description('migrate the database, serve the API and run the workers')
    .option('--port <port>', '0 picks a free one', portNumber, 4820)
    .option('--host <address>', 'where to listen', '127.0.0.1')
    .addOption(new Option('--role <role>').choices(['all', 'api', 'controller']).default('all'))
    .option('--demo', 'add a project with the example agent')
    .action((options: Options) => serve(options, version));
}

async function serve({ demo, ...options }: Options, version: string): Promise<void> {
  if (demo && options.role !== 'all') throw new UsageFailure('--demo needs --role all.');
  const dataDir = resolve(options.dataDir ?? defaultDataDir(process.env));
  const { stopRequested, hurry } = watchSignals();

  const { startServer, StartupError } = await import('@berthage/server');
  const server = await startServer({ ...options, dataDir, version }, hurry).catch((error: unknown) => {
    // Modules that were built before one failed cannot be closed, and their connections would keep the process alive.
    setTimeout(() => process.exit(), 100).unref();
    throw error instanceof StartupError ? new Failure(error.message) : error;
  });
  try {
    for (const line of server.bootLines) console.log(line);
    if (server.signInLink !== undefined) {
      console.log(`Created the first operator, whose key is in ${dataDir}/admin-token`);
      console.log(`Sign in to Studio, once and within 15 minutes: ${server.signInLink}`);
    }
    console.log(`Berthage ${version} is listening on ${server.url}`);
    if (demo) {
      const { setUpDemo } = await import('../demo');
      // The server is of use even if the example is not.
      await setUpDemo(server.url, dataDir).then(
        (next) => console.log(`\n${next}`),
        (error: unknown) => console.error((error as Error).message),
      );
    }
    await stopRequested;
    console.log('Stopping. A second Ctrl-C does not wait for workers to drain.');
  } finally {
    await server.stop(hurry);
  }
  // The process exits explicitly, since a library may still be reconnecting to a Redis that has gone.
  process.exit();
}

function watchSignals(): { stopRequested: Promise<void>; hurry: AbortSignal } {
  const hurry = new AbortController();
  let firstAt: number | undefined;
  const stopRequested = new Promise<void>((stop) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
      process.on(signal, () => {
        if (Date.now() - (firstAt ??= Date.now()) > SAME_SIGNAL_MS) hurry.abort();
        stop();
      });
    }
  });
  return { stopRequested, hurry: hurry.signal };
}
