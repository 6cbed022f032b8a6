import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { create } from 'tar';

/** An npm registry on loopback, with one version of the package in each of `folders`. */
export async function startNpmRegistry(folders) {
  const answers = new Map();
  const server = createServer((request, response) => {
    const answer = answers.get(decodeURIComponent(request.url));
    response.writeHead(answer ? 200 : 404, { 'content-type': 'application/json' }).end(answer ?? '{}');
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;

  for (const cwd of folders) {
    const fields = JSON.parse(readFileSync(join(cwd, 'package.json'), 'utf8'));
    const { name, version } = fields;
    const tarball = await buffer(create({ cwd, prefix: 'package', gzip: { level: 1 } }, ['.']));
    const path = `/${name}/-/${name}-${version}.tgz`;
    const dist = { tarball: url + path, integrity: `sha512-${createHash('sha512').update(tarball).digest('base64')}` };
    answers.set(path, tarball);
    answers.set(
      `/${name}`,
      JSON.stringify({ name, 'dist-tags': { latest: version }, versions: { [version]: { ...fields, dist } } }),
    );
  }
  return { url, close: () => server.close().closeAllConnections() };
}
