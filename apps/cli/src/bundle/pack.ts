import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { createGzip } from 'node:zlib';
import { Header, Pax } from 'tar';
import { Failure } from '../failure';
import type { BundleFile } from './list-files';

const BLOCK = 512;

/** A gzipped tar with no times or owners in it, so that the same files always make the same artifact. */
export function pack(files: readonly BundleFile[], onRead: (bytes: number) => void): AsyncIterable<Buffer> {
  // An error reaches the reader through the stream.
  return pipeline(blocksOf(files, onRead), createGzip(), () => undefined);
}

async function* blocksOf(files: readonly BundleFile[], onRead: (bytes: number) => void): AsyncGenerator<Buffer> {
  for (const { name, source, bytes, isExecutable, contents } of files) {
    const header = new Header({
      path: name,
      type: 'File',
      size: bytes,
      mode: isExecutable ? 0o755 : 0o644,
      mtime: new Date(0),
    });
    const block = Buffer.alloc(BLOCK);
    const needsLongHeader = header.encode(block);
    if (needsLongHeader) yield new Pax({ path: name, size: bytes }).encode();
    yield block;

    let read = 0;
    for await (const chunk of contents ? [contents] : (createReadStream(source) as AsyncIterable<Buffer>)) {
      read += chunk.length;
      onRead(chunk.length);
      if (read <= bytes) yield chunk;
    }
    if (read !== bytes) throw new Failure(`${name} changed while it was being packed. Try again.`);
    yield Buffer.alloc((BLOCK - (bytes % BLOCK)) % BLOCK);
  }
  yield Buffer.alloc(2 * BLOCK);
}
