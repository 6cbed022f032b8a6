import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { http, useSharedInstallation } from '../support/fixtures';

const site = useSharedInstallation();

test('the first load is under 300 KB gzipped, under a policy that allows nothing inline or from elsewhere', async () => {
  const { text, headers } = await http(site).get('/projects/any/thing').expect(200);
  expect(headers['content-security-policy']).toMatch(/^default-src 'none'; script-src 'self'; style-src 'self';/);
  let bytes = gzipSync(text).length;
  for (const [path] of text.matchAll(/\/assets\/[^"]+/g)) {
    const asset = await fetch(site.url + path, { headers: { 'accept-encoding': 'gzip' } });
    expect(asset.headers.get('content-encoding')).toBe('gzip');
    bytes += Number(asset.headers.get('content-length'));
  }
  expect(bytes).toBeGreaterThan(50_000);
  expect(bytes).toBeLessThan(300_000);
  expect((await http(site).get('/v1/nothing').expect(404)).body.code).toBe('NOT_FOUND');
});
