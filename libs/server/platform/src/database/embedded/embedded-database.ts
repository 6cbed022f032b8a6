import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { StartupError } from '../../settings';
import { DatabaseAddress } from '../connection';
import { refusal } from './messages';

/** For a new database, or for recovery and the next two files of its log. */
const ROOM_TO_START_MIB = 64;
const RETRY_MS = 500;

export interface EmbeddedDatabase {
  address: DatabaseAddress;
  stop(): Promise<void>;
}

interface Place {
  folder: string;
  socketPath: string;
  /** The built thread.ts. */
  script: URL;
}

const noteOfSocket = (folder: string): string => `${folder}.socket`;

function addressIn(socketFolder: string): DatabaseAddress {
  return new DatabaseAddress({ host: socketFolder, port: 5432, user: 'postgres', database: 'postgres', ssl: false });
}

/** The way in for a command, while a server has the folder open. */
export function findEmbeddedDatabase(folder: string): DatabaseAddress | undefined {
  const socketFolder = existsSync(noteOfSocket(folder)) ? readFileSync(noteOfSocket(folder), 'utf8') : '';
  return existsSync(socketFolder) ? addressIn(socketFolder) : undefined;
}

export async function startEmbeddedDatabase(folder: string, script: URL): Promise<EmbeddedDatabase> {
  if (!hasRoom(folder)) {
    throw new StartupError(
      `The disk of ${dirname(folder)} is full: the embedded database needs ${ROOM_TO_START_MIB} MiB to start.`,
    );
  }
  // It has no password, so its socket is in a folder that only this user can enter, at a path short enough for a socket.
  const socketFolder = mkdtempSync(join(tmpdir(), 'berthage-db-'));
  const removeSocket = (): void => {
    for (const path of [socketFolder, noteOfSocket(folder)]) rmSync(path, { recursive: true, force: true });
  };
  const place = { folder, script, socketPath: join(socketFolder, '.s.PGSQL.5432') };
  const thread = await startThread(place).catch((error: unknown) => {
    removeSocket();
    throw error;
  });
  const stopping = new AbortController();
  const ended = keepRunning(thread, place, stopping.signal);

  writeFileSync(noteOfSocket(folder), socketFolder);
  return {
    address: addressIn(socketFolder),
    async stop() {
      stopping.abort();
      await ended;
      removeSocket();
    },
  };
}

function hasRoom(folder: string): boolean {
  const { bavail, bsize } = statfsSync(dirname(folder));
  return bavail * bsize >= ROOM_TO_START_MIB * 1024 * 1024;
}

async function startThread({ script, ...workerData }: Place): Promise<Worker> {
  const thread = new Worker(script, { workerData });
  await once(thread, 'message');
  return thread;
}

/** PostgreSQL ends itself when it cannot write its log. This does what its supervisor would: start it again, to recover. */
async function keepRunning(first: Worker, place: Place, stopping: AbortSignal): Promise<void> {
  for (let thread: Worker | undefined = first; thread !== undefined; thread = await restart(place, stopping)) {
    const running = thread.on('error', () => undefined);
    const close = (): void => running.postMessage('close');
    if (stopping.aborted) close();
    stopping.addEventListener('abort', close);
    await new Promise((resolve) => running.once('exit', resolve));
    stopping.removeEventListener('abort', close);
  }
}

/** Meanwhile, clients are told that it waits for room. Undefined if the server stops first. */
async function restart(place: Place, stopping: AbortSignal): Promise<Worker | undefined> {
  rmSync(place.socketPath, { force: true });
  const answer = refusal('53100', `the embedded database needs ${ROOM_TO_START_MIB} MiB of free disk to recover`);
  const standIn = createServer((socket) => {
    socket.on('error', () => undefined).once('data', () => socket.end(answer));
  });
  standIn.on('error', () => undefined).listen(place.socketPath);
  while (!stopping.aborted && !hasRoom(place.folder)) await pause(RETRY_MS);
  standIn.close();
  if (stopping.aborted) return undefined;
  return startThread(place).catch(() => pause(RETRY_MS).then(() => restart(place, stopping)));
}
