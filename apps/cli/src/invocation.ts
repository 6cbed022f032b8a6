import { Console } from 'node:console';
import { resolve } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import type { WriteStream } from 'node:tty';

export type Environment = NodeJS.ProcessEnv;

/** What a command takes from its process. `process` itself is one, and a test brings its own. */
export interface Io {
  env: Environment;
  stdin: Readable & { isTTY?: boolean };
  stdout: Writable & Partial<WriteStream>;
  stderr: Writable & Partial<WriteStream>;
  /** Where relative paths start, if not in the working folder of the process. */
  workingFolder?: string;
}

/** One use of the CLI. Commands read and write through it, so that several can run in one process at once. */
export class Invocation {
  readonly console: Console;
  /** A command sets this if it prints its result and yet has failed. Other commands throw a `Failure`. */
  exitCode = 0;

  constructor(readonly io: Io) {
    this.console = new Console(io.stdout, io.stderr);
  }

  /** Resolves a path that the user typed. Where possible it stays as typed, since messages quote it. */
  path(typed: string): string {
    return this.io.workingFolder === undefined ? typed : resolve(this.io.workingFolder, typed);
  }
}
