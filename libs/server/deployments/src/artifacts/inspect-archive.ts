import type { Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { countOf, formatBytes, MANIFEST_FILE, parseManifest } from '@berthage/contracts';
import { Problem } from '@berthage/platform';
import { Parser, type ReadEntry } from 'tar';
import { sdkCanGrow } from './sdk-can-grow';

const MAX_MANIFEST_BYTES = 64 * 1024;
/** Room for an entry's header, a long name and padding. */
const OVERHEAD_BYTES_PER_ENTRY = 4096;
/** The tar parser would unpack a second layer of gzip or zstd by itself, beyond the count kept here. */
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

function malformed(message: string): Problem {
  return Problem.invalid({ field: 'archive', message });
}

/** Refuses an upload unless it is safe to unpack and has a manifest. */
export async function inspectArchive(packed: Readable, limits: ArchiveLimits): Promise<ArchiveContents> {
  const tree = new Tree(limits, { allowsLinks: false });
  let manifest: Buffer[] | undefined;
  await readEntries(packed, tree, (path, entry) => {
    if (path !== MANIFEST_FILE || entry.type === 'Directory') return;
    if (entry.size > MAX_MANIFEST_BYTES)
      throw malformed(`${MANIFEST_FILE} is larger than ${formatBytes(MAX_MANIFEST_BYTES)}`);
    const chunks: Buffer[] = (manifest = []);
    entry.on('data', (chunk: Buffer) => chunks.push(chunk));
  });

  if (manifest === undefined) throw malformed(`has no ${MANIFEST_FILE} at its top`);
  const parsed = parseManifest(Buffer.concat(manifest));
  if (parsed.error !== undefined) throw Problem.invalid({ field: MANIFEST_FILE, message: parsed.error });
  const { command, install, installSecrets } = parsed.manifest;
  const { unpackedBytes, fileCount, paths } = tree;
  return { command, install, installSecrets, unpackedBytes, fileCount, sdkCanGrow: sdkCanGrow(paths) };
}

/** Tenant code packs what an install leaves, so it gets the same scrutiny. Package managers need links, though. */
export async function inspectInstalled(
  packed: Readable,
  limits: ArchiveLimits,
): Promise<Pick<ArchiveContents, 'sdkCanGrow'>> {
  const tree = new Tree(limits, { allowsLinks: true });
  await readEntries(packed, tree, () => undefined);
  return { sdkCanGrow: sdkCanGrow(tree.paths) };
}

/** Reads a gzipped tar to its end without writing anything. */
async function readEntries(
  packed: Readable,
  tree: Tree,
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

  const gunzip = createGunzip({ chunkSize: 256 * 1024 });
  packed.on('error', (error) => gunzip.destroy(error)).pipe(gunzip);
  let tarBytes = 0;
  try {
    for await (const chunk of gunzip as AsyncIterable<Buffer>) {
      if (tarBytes === 0 && COMPRESSED_AGAIN.test(chunk.toString('hex', 0, 4))) throw malformed('is compressed twice');
      tarBytes += chunk.length;
      parser.write(chunk);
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

/** The paths seen so far. */
class Tree {
  unpackedBytes = 0;
  fileCount = 0;
  entryCount = 0;
  private readonly kinds = new Map<string, 'file' | 'folder'>();
  private readonly plainFiles = new Set<string>();

  constructor(
    private readonly limits: ArchiveLimits,
    private readonly rules: { allowsLinks: boolean },
  ) {}

  get paths(): string[] {
    return [...this.kinds.keys()];
  }

  /** Returns the entry's path in its plain form. */
  add({ path, type, size, linkpath = '' }: ReadEntry): string {
    const shown = JSON.stringify(path.slice(0, 200));
    const isPlainFile = type === 'File' || type === 'OldFile';
    // A link counts as a file, so nothing can lie beneath it. A hard one may name only a file of the archive.
    const isLink = type === 'SymbolicLink' || (type === 'Link' && this.plainFiles.has(linkpath));
    const isFile = isPlainFile || (isLink && this.rules.allowsLinks);
    if (isPlainFile && this.rules.allowsLinks) this.plainFiles.add(path);
    if (!isFile && type !== 'Directory') {
      throw malformed(
        `${shown} is ${type.endsWith('Link') ? 'a link' : `of type ${type}`}; only files and folders are allowed`,
      );
    }
    const parts = path.split('/').filter((part) => part !== '' && part !== '.');
    if (/^([/\\]|[a-z]:)/i.test(path) || path.split(/[/\\]/).includes('..'))
      throw malformed(`${shown} leads out of the archive`);
    if (
      path.includes('\0') ||
      Buffer.byteLength(path) > 1024 ||
      parts.some((part) => Buffer.byteLength(part) > 255) ||
      (isFile && parts.length === 0)
    ) {
      throw malformed(`${shown} is not a usable file name`);
    }

    parts.forEach((_, at) => {
      const prefix = parts.slice(0, at + 1).join('/');
      const kind = isFile && at === parts.length - 1 ? 'file' : 'folder';
      const earlier = this.kinds.get(prefix);
      if (earlier === 'file' || (earlier === 'folder' && kind === 'file'))
        throw malformed(`holds ${JSON.stringify(prefix)} twice`);
      this.kinds.set(prefix, kind);
    });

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
    return parts.join('/');
  }
}
