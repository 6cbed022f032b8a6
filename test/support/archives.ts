import { gzipSync } from 'node:zlib';
import { Header, Pax } from 'tar';

export const MANIFEST = { path: 'berthage.yaml', text: 'command: node worker.js' };

/** A tar file of any entries, also such as no packer would write. */
export const tar = (...entries) =>
  Buffer.concat([
    ...entries.flatMap(({ text = '', ...fields }) => {
      const isLong = Buffer.byteLength(fields.path) > 99;
      const longPath = isLong ? new Pax({ path: fields.path }).encode() : Buffer.alloc(0);
      const header = new Header({
        type: 'File',
        size: text.length,
        mode: 0o644,
        ...fields,
        ...(isLong && { path: 'long' }),
      });
      header.encode();
      return [longPath, header.block, Buffer.from(text), Buffer.alloc((512 - (text.length % 512)) % 512)];
    }),
    Buffer.alloc(1024),
  ]);
export const archive = (...entries) => gzipSync(tar(...entries));

/** Empty files, all 505 folders deep. */
export const deepArchive = (files) =>
  archive(MANIFEST, ...Array.from({ length: files }, (_, at) => ({ path: `${'a/'.repeat(505)}${at}` })));

export const BRACKETS_MANIFEST = { ...MANIFEST, text: '['.repeat(60_000) };
