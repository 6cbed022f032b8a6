import { gzipSync } from 'node:zlib';
import { Header } from 'tar';
import { expect } from 'vitest';
import { http } from './fixtures';

export const MANIFEST = { path: 'berthage.yaml', text: 'command: node worker.js' };

/** A tar file of any entries, also such as no packer would write. */
export const tar = (...entries) =>
  Buffer.concat([
    ...entries.flatMap(({ text = '', ...fields }) => {
      const header = new Header({ type: 'File', size: text.length, mode: 0o644, ...fields });
      header.encode();
      return [header.block, Buffer.from(text), Buffer.alloc((512 - (text.length % 512)) % 512)];
    }),
    Buffer.alloc(1024),
  ]);
export const archive = (...entries) => gzipSync(tar(...entries));

export async function expectArchiveRefused(agent, bytes, status, detail) {
  const { site, projectId } = agent;
  const stored = () => site.sql('SELECT id FROM artifacts WHERE project_id = $1', [projectId]);
  const before = await stored();
  const { body } = await http(site).post(`/v1/projects/${projectId}/artifacts`).type('application/gzip').send(bytes);
  expect(body).toMatchObject({ status, detail: expect.stringMatching(detail) });
  expect(await stored()).toEqual(before);
}
