import { randomBytes } from 'node:crypto';
import {
  chmodSync,
  chownSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
} from 'node:fs';
import { mkdir, mkdtemp, rename, rm, symlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { extract, type ReadEntry } from 'tar';
import type { ArtifactSource } from '../runtime';
import type { Confinement } from './confinement';
import { copyNode } from './copy-node';
import { loadJson, saveJson } from './files';

const KEEP_UNUSED_ARTIFACT_MS = 10 * 60_000;
/** Others may pass through, to a folder of their own, but may not look. */
const PASSABLE = 0o711;

interface Identity {
  id: string;
  /** In the order in which they were given uids. */
  projects: string[];
}

/** The files of the process runtime: unpacked artifacts, a folder for each worker, and the Node that workers run. */
export class WorkFolder {
  readonly path: string;
  readonly bin: string;
  readonly lib: string;
  private readonly identity: Identity;
  private readonly identityFile: string;
  private readonly unpacking = new Map<string, Promise<void>>();

  constructor(
    dataDir: string,
    private readonly confinement: Confinement,
    private readonly firstUid: number,
  ) {
    this.identityFile = join(dataDir, 'runtime.json');
    this.identity = (loadJson(this.identityFile) as Identity | undefined) ?? {
      id: randomBytes(8).toString('hex'),
      projects: [],
    };
    saveJson(this.identityFile, this.identity);

    // A worker with a uid of its own could not pass through the data folder, or through root's home above it.
    this.path = confinement.switchesUid ? join('/var/tmp', `berthage-${this.id}`) : join(dataDir, 'work');
    this.bin = join(this.path, 'bin');
    this.lib = join(this.path, 'lib');
    mkdirSync(this.path, { recursive: true });
    const made = lstatSync(this.path);
    if (!made.isDirectory() || made.uid !== process.getuid?.()) throw new Error(`${this.path} belongs to someone else`);
    for (const folder of ['.', 'bin', 'lib', 'artifacts', 'workers']) makeFolder(join(this.path, folder), PASSABLE);

    const node = join(this.bin, 'node');
    rmSync(node, { force: true });
    if (confinement.hides(process.execPath)) copyNode(process.execPath, this.path);
    else symlinkSync(process.execPath, node);
  }

  get id(): string {
    return this.identity.id;
  }

  uidOf(projectId: string): number {
    const { projects } = this.identity;
    if (!projects.includes(projectId)) {
      projects.push(projectId);
      saveJson(this.identityFile, this.identity);
    }
    return this.firstUid + projects.indexOf(projectId);
  }

  workerIds(): string[] {
    return readdirSync(join(this.path, 'workers'));
  }

  workerFolder(workerId: string): string {
    return join(this.path, 'workers', workerId);
  }

  /** The one folder in which the worker may write. */
  scratchFolder(workerId: string): string {
    return join(this.workerFolder(workerId), 'scratch');
  }

  /** Returns its scratch folder. */
  addWorker(workerId: string, projectId: string): string {
    const scratch = this.scratchFolder(workerId);
    makeFolder(this.workerFolder(workerId), PASSABLE);
    makeFolder(scratch, 0o700);
    if (this.confinement.switchesUid) chownSync(scratch, this.uidOf(projectId), this.uidOf(projectId));
    return scratch;
  }

  artifactFolder(projectId: string, artifactId: string): string {
    return join(this.path, 'artifacts', projectId, artifactId);
  }

  async unpack(artifact: ArtifactSource): Promise<void> {
    const folder = this.artifactFolder(artifact.projectId, artifact.id);
    if (!existsSync(folder)) {
      const unpacking =
        this.unpacking.get(folder) ?? this.unpackInto(folder, artifact).finally(() => this.unpacking.delete(folder));
      this.unpacking.set(folder, unpacking);
      await unpacking;
    }
    utimesSync(folder, new Date(), new Date());
  }

  /** Removes a project's unpacked artifacts that no worker has started on lately. They can be unpacked again. */
  async prune(projectId: string, inUse: ReadonlySet<string>): Promise<void> {
    const parent = join(this.path, 'artifacts', projectId);
    for (const name of existsSync(parent) ? readdirSync(parent) : []) {
      const usedAt = statSync(join(parent, name), { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
      if (inUse.has(name) || Date.now() - usedAt < KEEP_UNUSED_ARTIFACT_MS) continue;
      // Moved aside first, so that nobody takes a half-removed folder for a whole one.
      const doomed = await mkdtemp(join(parent, 'old-'));
      await rename(join(parent, name), doomed).catch(() => undefined);
      await rm(doomed, { recursive: true, force: true });
    }
  }

  private async unpackInto(folder: string, artifact: ArtifactSource): Promise<void> {
    const parent = join(folder, '..');
    makeFolder(parent, 0o710);
    if (this.confinement.switchesUid) chownSync(parent, 0, this.uidOf(artifact.projectId));

    const draft = await mkdtemp(join(parent, 'new-'));
    try {
      const links: { path: string; target: string }[] = [];
      const unpacker = extract({
        cwd: draft,
        strict: true,
        preserveOwner: false,
        noMtime: true,
        chmod: true,
        processUmask: 0o022,
        // A virtual environment links to the system's Python, which the unpacker would refuse. Links are made last.
        filter: (path, entry) => {
          const { type, linkpath = '' } = entry as ReadEntry;
          if (type === 'SymbolicLink') links.push({ path: join(draft, path), target: linkpath });
          return type !== 'SymbolicLink';
        },
        // Whatever modes the archive has, the worker can read its code and nobody gains a privilege from it.
        onReadEntry: (entry) => (entry.mode = entry.type === 'Directory' || (entry.mode ?? 0) & 0o100 ? 0o755 : 0o644),
      });
      await pipeline(artifact.read(), createGunzip(), unpacker as unknown as NodeJS.WritableStream);
      for (const { path } of links) await mkdir(dirname(path), { recursive: true, mode: 0o755 });
      for (const { path, target } of links) await symlink(target, path);
      chmodSync(draft, 0o755);
      await rename(draft, folder);
    } finally {
      await rm(draft, { recursive: true, force: true });
    }
  }
}

function makeFolder(path: string, mode: number): void {
  mkdirSync(path, { recursive: true });
  chmodSync(path, mode);
}
