import { createReadStream } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { formatBytes, InputError } from '@berthage/contracts';
import type { Context } from '../context';
import { Failure, UsageFailure } from '../failure';
import type { Invocation } from '../invocation';
import { paint, plain } from '../terminal/text';

const DEFAULT_MAX_BYTES = 256 * 1024 * 1024;

/** Hands a file, or standard input for `-`, to a reader, and puts the file's name in front of its complaint. */
export async function readWith<Result>(
  invocation: Invocation,
  path: string,
  read: (bytes: Uint8Array) => Result | Promise<Result>,
): Promise<Result> {
  const name = path === '-' ? 'standard input' : path;
  try {
    return await read(await bytesOf(invocation, path));
  } catch (error) {
    if (error instanceof InputError) throw new Failure(`Cannot use ${name}. ${error.message}`);
    if (error instanceof Error && 'syscall' in error) throw new UsageFailure(`Cannot read ${name}: ${error.message}`);
    throw error;
  }
}

async function bytesOf(invocation: Invocation, typed: string): Promise<Uint8Array> {
  const { io } = invocation;
  const setting = io.env.BERTHAGE_MAX_CAPACITY_FILE_BYTES?.trim() || String(DEFAULT_MAX_BYTES);
  if (!/^\d+$/.test(setting)) throw new UsageFailure('BERTHAGE_MAX_CAPACITY_FILE_BYTES must be a whole number.');
  const check = (bytes: number): void => {
    if (bytes > Number(setting))
      throw new InputError(
        `It is over the limit of ${formatBytes(Number(setting))}, which BERTHAGE_MAX_CAPACITY_FILE_BYTES sets.`,
      );
  };
  const path = invocation.path(typed);
  const found = typed === '-' ? undefined : await stat(path);
  if (found?.isFile()) {
    check(found.size);
    return readFile(path);
  }
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of (found ? createReadStream(path) : io.stdin) as AsyncIterable<Buffer>) {
    check((bytes += chunk.length));
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export function print<Body>(
  context: Context,
  body: Body,
  render: (body: Body) => string,
  warnings: readonly string[] = [],
): void {
  context.print({ body, text: JSON.stringify(body) }, render);
  for (const warning of warnings)
    context.console.error(`${paint('yellow', 'Warning:', context.invocation.io.stderr)} ${plain(warning)}`);
}

/** Runs a calculation whose input came from flags, so that what it refuses is reported as wrong usage. */
export function fromFlags<Result>(calculate: () => Result): Result {
  try {
    return calculate();
  } catch (error) {
    throw error instanceof InputError ? new UsageFailure(error.message) : error;
  }
}
