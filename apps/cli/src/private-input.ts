import { once } from 'node:events';
import { readText } from './arguments';
import { EXIT, Failure } from './failure';
import type { Invocation, Io } from './invocation';

export function hasTerminal({ stdin, stderr }: Io): boolean {
  return stdin.isTTY === true && stderr.isTTY === true;
}

/** A password or a secret: typed unseen in a terminal, or else all of standard input but its last line end. */
export async function readPrivate(invocation: Invocation, question: string): Promise<string> {
  const { stdin, stderr } = invocation.io;
  if (!stdin.isTTY) return (await readText(invocation, '-')).replace(/\r?\n$/, '');
  const { password } = await import('@clack/prompts');
  const typed = await password({ message: question, input: stdin, output: stderr });
  if (typeof typed !== 'string') throw new Failure('Nothing was changed.', EXIT.usage);
  return typed;
}

/** In a terminal, this asks for the password twice, since it cannot be seen. */
export async function readNewPassword(invocation: Invocation): Promise<string> {
  const password = await readPrivate(invocation, 'New password');
  if (invocation.io.stdin.isTTY && password !== (await readPrivate(invocation, 'The same again')))
    throw new Failure('The two differ. Nothing was changed.', EXIT.usage);
  return password;
}

/**
 * Whether standard input has anything within `ms`. CI runners and agents leave it open and silent, so reading it would
 * never end.
 */
export async function inputArrivesWithin({ stdin }: Io, ms: number): Promise<boolean> {
  try {
    await once(stdin, 'readable', { signal: AbortSignal.timeout(ms) });
    return stdin.readableLength > 0;
  } catch {
    stdin.destroy();
    return false;
  }
}
