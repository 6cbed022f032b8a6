import { once } from 'node:events';
import { readText } from './arguments';
import { EXIT, Failure } from './failure';

export function hasTerminal(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY;
}

/** A password or a secret: typed unseen in a terminal, or else all of standard input but its last line end. */
export async function readPrivate(question: string): Promise<string> {
  if (!process.stdin.isTTY) return (await readText('-')).replace(/\r?\n$/, '');
  const { password } = await import('@clack/prompts');
  const typed = await password({ message: question, output: process.stderr });
  if (typeof typed !== 'string') throw new Failure('Nothing was changed.', EXIT.usage);
  return typed;
}

/** Typed twice in a terminal, since it cannot be seen. */
export async function readNewPassword(): Promise<string> {
  const password = await readPrivate('New password');
  if (process.stdin.isTTY && password !== (await readPrivate('The same again')))
    throw new Failure('The two differ. Nothing was changed.', EXIT.usage);
  return password;
}

/** CI runners and agents leave standard input open and silent, and reading it would then never end. */
export async function inputArrivesWithin(ms: number): Promise<boolean> {
  try {
    await once(process.stdin, 'readable', { signal: AbortSignal.timeout(ms) });
    return process.stdin.readableLength > 0;
  } catch {
    process.stdin.destroy();
    return false;
  }
}
