import type { Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { countOf, formatBytes, MANIFEST_FILE, parseManifest } from '@berthage/contracts';
import { Problem } from '@berthage/platform';
import { Parser, type ReadEntry } from 'tar';
import { sdkCanGrow } from './sdk-can-grow';

const MAX_MANIFEST_BYTES = 64 * 1024;
/** What each entry adds to a tar file at most: its header, a long name and padding. */
const OVERHEAD_BYTES_PER_ENTRY = 4096;
const MAX_PATH_BYTES = 1024;
const MAX_NAME_BYTES = 255;
/** The paths are kept in memory. This allows 400 bytes for each of 100,000 files, and those in a node_modules have about 100. */
const MAX_BYTES_OF_ALL_PATHS = 40 * 1024 * 1024;
/**
 * The first bytes of gzip and of zstd. The tar parser would unpack such a second layer by itself, and those bytes would
 * escape our limit on the unpacked size.
 */
const COMPRESSED_AGAIN = /^(1f8b|28b52ffd)/;

export interface ArchiveLimits {
  maxUnpackedBytes: number;
  maxArtifactFiles: number;
}

export interface ArchiveContents {
  command: string;
  install: string | undefined;
  installSecrets: string[] | undefined;
  unpackedBytes: number;
  fileCount: number;
  sdkCanGrow: boolean;
}

/** Runs a piece of work that blocks the event loop. It may rest first, to give other tenants their turn. */
export type Pace = <Result>(work: () => Result) => Result | Promise<Result>;

const AT_ONCE: Pace = (work) => work();

function malformed(message: string): Problem {
  return Problem.invalid({ field: 'archive', message });
}

/** Refuses an upload unless it is safe to unpack and has a manifest. */
export async function inspectArchive(
  packed: Readable,
  limits: ArchiveLimits,
  pace = AT_ONCE,
): Promise<ArchiveContents> {
  const tree = new Tree(limits, { allowsLinks: false });
  let manifest: Buffer[] | undefined;
  await readEntries(packed, tree, pace, (path, entry) => {
    if (path !== MANIFEST_FILE || entry.type === 'Directory') return;
    if (entry.size > MAX_MANIFEST_BYTES)
      throw malformed(`${MANIFEST_FILE} is larger than ${formatBytes(MAX_MANIFEST_BYTES)}`);
    const chunks: Buffer[] = (manifest = []);
    entry.on('data', (chunk: Buffer) => chunks.push(chunk));
  });

  if (manifest === undefined) throw malformed(`has no ${MANIFEST_FILE} at its top`);
  const manifestBytes = Buffer.concat(manifest);
  const parsed = await pace(() => parseManifest(manifestBytes));
  if (parsed.error !== undefined) throw Problem.invalid({ field: MANIFEST_FILE, message: parsed.error });
  const { command, install, installSecrets } = parsed.manifest;
  const { unpackedBytes, fileCount, paths } = tree;
  return {
    command,
    install,
    installSecrets,
    unpackedBytes,
    fileCount,
    sdkCanGrow: await pace(() => sdkCanGrow(paths)),
  };
}

/**
 * Checks the archive of an installed folder as strictly as an upload, because tenant code packed it. Links are allowed,
 * since package managers need them.
 */
export async function inspectInstalled(
  packed: Readable,
  limits: ArchiveLimits,
): Promise<Pick<ArchiveContents, 'sdkCanGrow'>> {
  const tree = new Tree(limits, { allowsLinks: true });
  await readEntries(packed, tree, AT_ONCE, () => undefined);
  return { sdkCanGrow: sdkCanGrow(tree.paths) };
}

/** Reads a gzipped tar to its end without writing anything. */
async function readEntries(
  packed: Readable,
  tree: Tree,
  pace: Pace,
  visit: (path: string, entry: ReadEntry) => void,
): Promise<void> {
  let refusal: Problem | undefined;
  const onEntry = (entry: ReadEntry): void => {
    try {
      visit(tree.add(entry), entry);
    } catch (error) {
      refusal ??= error as Problem;
    }
    entry.resume();
  };
  const parser = new Parser({ strict: true, onReadEntry: onEntry });
  parser.on('ignoredEntry', onEntry);
  parser.on('error', (error: Error) => (refusal ??= malformed(`is not a whole tar file (${error.message})`)));

  const gunzip = createGunzip({ chunkSize: 64 * 1024 });
  packed.on('error', (error) => gunzip.destroy(error)).pipe(gunzip);
  let tarBytes = 0;
  try {
    for await (const chunk of gunzip as AsyncIterable<Buffer>) {
      if (tarBytes === 0 && COMPRESSED_AGAIN.test(chunk.toString('hex', 0, 4))) throw malformed('is compressed twice');
      tarBytes += chunk.length;
      await pace(() => parser.write(chunk));
      if (refusal) throw refusal;
      if (tarBytes > tree.unpackedBytes + (tree.entryCount + 256) * OVERHEAD_BYTES_PER_ENTRY)
        throw malformed('holds data that belongs to no file');
    }
  } catch (error) {
    const isZlibError = (error as NodeJS.ErrnoException).code?.startsWith('Z_');
    throw isZlibError ? malformed(`is not a whole gzip file (${(error as Error).message})`) : error;
  } finally {
    packed.destroy();
  }
  parser.end();
  if (refusal) throw refusal;
}

/** The paths that an archive has listed so far, with their count and size. */
class Tree {
  unpackedBytes = 0;
  fileCount = 0;
  entryCount = 0;
  private pathBytes = 0;
  private readonly kinds = new Map<string, 'file' | 'folder'>();
  private readonly plainFiles = new Set<string>();

  constructor(
    private readonly limits: ArchiveLimits,
    private readonly rules: { allowsLinks: boolean },
  ) {}

  get paths(): string[] {
    return [...this.kinds.keys()];
  }

  /** Checks and records an entry, and returns its normalized path. */
  add({ path, type, size, linkpath = '' }: ReadEntry): string {
    const shown = JSON.stringify(path.slice(0, 200));
    const pathBytes = Buffer.byteLength(path);
    if (pathBytes > MAX_PATH_BYTES || path.includes('\0')) throw malformed(`${shown} is not a usable file name`);
    const isPlainFile = type === 'File' || type === 'OldFile';
    // A link counts as a file, so no entry can lie beneath it. A hard link may name only a file of the archive.
    const isLink = type === 'SymbolicLink' || (type === 'Link' && this.plainFiles.has(linkpath));
    const isFile = isPlainFile || (isLink && this.rules.allowsLinks);
    if (isPlainFile && this.rules.allowsLinks) this.plainFiles.add(path);
    if (!isFile && type !== 'Directory') {
      throw malformed(
        `${shown} is ${type.endsWith('Link') ? 'a link' : `of type ${type}`}; only files and folders are allowed`,
      );
    }
    if (/^([/\\]|[a-z]:)|(^|[/\\])\.\.([/\\]|$)/i.test(path)) throw malformed(`${shown} leads out of the archive`);
    // Normalizing drops the parts of the path that are empty or ".".
    const plain = `/${path}`.replace(/\/\.?(?=\/|$)/g, '').slice(1);
    // A UTF-16 unit is at most three bytes, so only a name of 86 units or more can pass 255 bytes.
    const longNames = plain.match(/(?<![^/])[^/]{86,}/g) ?? [];
    if (longNames.some((name) => Buffer.byteLength(name) > MAX_NAME_BYTES) || (isFile && plain === ''))
      throw malformed(`${shown} is not a usable file name`);
    this.addWithFolders(plain, isFile ? 'file' : 'folder');

    this.pathBytes += pathBytes;
    this.entryCount++;
    this.fileCount += isFile ? 1 : 0;
    this.unpackedBytes += size;
    const { maxArtifactFiles, maxUnpackedBytes } = this.limits;
    if (
      this.fileCount > maxArtifactFiles ||
      Math.max(this.kinds.size, this.entryCount) - this.fileCount > maxArtifactFiles
    ) {
      throw new Problem(
        'PAYLOAD_TOO_LARGE',
        `The archive holds more than the limit of ${countOf(maxArtifactFiles, 'file')} or folders.`,
      );
    }
    if (this.unpackedBytes > maxUnpackedBytes) {
      throw new Problem(
        'PAYLOAD_TOO_LARGE',
        `The archive unpacks to more than the limit of ${formatBytes(maxUnpackedBytes)}.`,
      );
    }
    if (this.pathBytes > MAX_BYTES_OF_ALL_PATHS) {
      throw new Problem(
        'PAYLOAD_TOO_LARGE',
        `The archive's paths add up to more than the limit of ${formatBytes(MAX_BYTES_OF_ALL_PATHS)}.`,
      );
    }
    return plain;
  }

  /**
   * Records a path and the folders above it. It stops at the first folder that is known, so that each folder costs one
   * step however many files it has.
   */
  private addWithFolders(path: string, ownKind: 'file' | 'folder'): void {
    for (let end = path.length, kind = ownKind; end > 0; end = path.lastIndexOf('/', end - 1), kind = 'folder') {
      const prefix = path.slice(0, end);
      const earlier = this.kinds.get(prefix);
      if (earlier === 'folder' && kind === 'folder') return;
      if (earlier !== undefined) throw malformed(`holds ${JSON.stringify(prefix)} twice`);
      this.kinds.set(prefix, kind);
    }
  }
}
