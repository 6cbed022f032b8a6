import { execFile } from 'node:child_process';
import { constants, createWriteStream, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';

export const MIB = 1024 * 1024;

/** For files that come and go, or that only some kernels have. */
export function readIfThere(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return undefined;
  }
}

/** The number after `name` in a file of "name value" lines; 0 if there is none. */
export function counterIn(text: string | undefined, name: string): number {
  return Number(new RegExp(`^${name}:?\\s+(\\d+)`, 'm').exec(text ?? '')?.[1] ?? 0);
}

/** A reader sees the old contents or the new, whenever the server dies. */
export function saveJson(path: string, value: unknown): void {
  writeFileSync(`${path}.new`, JSON.stringify(value), { mode: 0o600 });
  renameSync(`${path}.new`, path);
}

export function loadJson(path: string): unknown {
  try {
    return JSON.parse(readFileSync(path, 'utf8'));
  } catch {
    return undefined;
  }
}

/** Tenant code may have taken away its own right to look into a folder, which matters to a server that is not root. */
const REMOVE_TREE = `command -p rm -rf -- "$1" 2>/dev/null && exit
  command -p chmod -R u+rwx "$1" 2>/dev/null; command -p rm -rf -- "$1"`;

/** Node's `rm` names each file by its whole path, and so fails on a tree that is deeper than the system lets a path be long. */
export async function removeTenantFolder(path: string): Promise<void> {
  await promisify(execFile)('/bin/sh', ['-c', REMOVE_TREE, 'remove', path]);
}

/** Tenant code could have left a link to one of the server's files there, or a pipe that never ends. */
export async function copyTenantFile(from: string, to: string, maxBytes: number): Promise<void> {
  const file = await open(from, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const stats = await file.stat();
    if (!stats.isFile() || stats.nlink > 1) throw new Error('its result is not a plain file');
    await pipeline(file.createReadStream({ end: maxBytes, autoClose: false }), createWriteStream(to));
  } finally {
    await file.close();
  }
}
