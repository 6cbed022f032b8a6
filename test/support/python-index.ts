import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { loopbackServer } from './loopback-server';

/** Serves a folder of wheels as a package index until the test ends, and gives what PIP_INDEX_URL should be. */
export async function serveWheels(folder) {
  const wheels = new Map(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name))]));
  const url = await loopbackServer((request, response) => {
    const [, kind, name] = request.url.split('/');
    if (kind === 'files') return response.end(wheels.get(name));
    const links = [...wheels]
      .filter(([file]) => file.startsWith(`${name}-`))
      .map(
        ([file, bytes]) =>
          `<a href="/files/${file}#sha256=${createHash('sha256').update(bytes).digest('hex')}">${file}</a>`,
      );
    response.writeHead(links.length > 0 ? 200 : 404, { 'content-type': 'text/html' });
    response.end(`<!DOCTYPE html>${links.join('')}`);
  });
  return `${url}/simple`;
}
