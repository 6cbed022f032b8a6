import { ApiError, UnreachableError } from '@berthage/client';
import { detailFor } from '@berthage/contracts';
import { type Command, CommanderError } from 'commander';
import { Context, type Program } from './context';
import { EXIT, Failure } from './failure';
import { typedNameOf } from './field-names';
import type { Io } from './invocation';
import { buildProgram } from './program';
import { fixLines, plain } from './terminal/text';

declare const BERTHAGE_VERSION: string;

/**
 * Runs one command, and resolves with its exit code. Most commands use nothing of the process but `io`. The exceptions
 * need a process to themselves: `dev` handles signals, and those that load the server's code read `process.env`.
 */
export async function runCli(args: readonly string[], io: Io): Promise<number> {
  const program = buildProgram(BERTHAGE_VERSION, io);

  // A reader such as `head` may leave early. A command then goes on to its end, so that its exit code stays true.
  for (const stream of [io.stdout, io.stderr]) {
    stream.on('error', (error: NodeJS.ErrnoException) => {
      // A backup that was not read to its end has failed, and says so itself.
      if (error.code !== 'EPIPE' && program.args[0] !== 'backup') throw error;
    });
  }

  let command: Command | undefined;
  program.hook('preAction', (_, chosen) => void (command = chosen));
  try {
    await program.parseAsync(args, { from: 'user' });
    return program.invocation.exitCode;
  } catch (error) {
    return explain(error, program, command);
  }
}

/** Prints the error as a message, and returns the exit code. Only a fault of our own gets a stack. */
function explain(error: unknown, program: Program, command: Command | undefined): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT.usage;
  const { console, isJson } = new Context(program.invocation, program.opts());
  if (error instanceof ApiError) {
    const { code, fixes = [], requestId } = error.problem;
    // A failed precondition names its fields as --expect does.
    const detail =
      code === 'VALIDATION_FAILED' ? detailFor(error.problem, (field) => typedNameOf(command, field)) : error.message;
    if (isJson) console.log(error.text);
    console.error(plain(detail) + (code === 'INTERNAL' ? ` (${requestId})` : ''));
    if (fixes.length > 0) console.error(fixLines(fixes));
    if (code !== 'UNAUTHENTICATED') return EXIT.failed;
    if (program.args[0] !== 'auth' || program.args[1] === 'status')
      console.error('Check BERTHAGE_TOKEN, or run "berthage auth login".');
    return EXIT.signedOut;
  }
  if (error instanceof UnreachableError && error.reason === 'no_answer')
    console.error(`${error.message} Is the server running? "berthage server" starts one.`);
  else if (
    error instanceof Failure ||
    error instanceof UnreachableError ||
    (error instanceof Error && 'syscall' in error)
  )
    console.error(plain(error.message, { keepLines: true }));
  else console.error(error);
  return error instanceof Failure ? error.exitCode : EXIT.failed;
}
