import { expect } from 'vitest';
import { http } from './fixtures';

export async function expectArchiveRefused(agent, bytes, status, detail) {
  const { site, projectId } = agent;
  const stored = () => site.sql('SELECT id FROM artifacts WHERE project_id = $1', [projectId]);
  const before = await stored();
  const { body } = await http(site).post(`/v1/projects/${projectId}/artifacts`).type('application/gzip').send(bytes);
  expect(body).toMatchObject({ status, detail: expect.stringMatching(detail) });
  expect(await stored()).toEqual(before);
}
