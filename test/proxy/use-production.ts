import { readFileSync } from 'node:fs';
import { parse } from 'dotenv';
import { afterAll, beforeAll } from 'vitest';
import { useInstallation } from '../support/fixtures';
import { startNginx } from '../support/nginx';
import { makeAuthority } from '../support/services/authority';
import { freePort } from '../support/wait';

const PAGE = readFileSync('docs/guides/production.md', 'utf8');

/** A block of the page, with this test's addresses and paths in the place of the reader's. */
function blockOf(language, replacements) {
  let block = new RegExp(`\`\`\`${language}\\n([^\`]*)`).exec(PAGE)[1];
  for (const [written, actual] of Object.entries(replacements)) {
    if (!block.includes(written)) throw new Error(`The page's ${language} block no longer has ${written}`);
    block = block.replace(written, actual);
  }
  return block;
}

/** A server that is set up as docs/guides/production.md says, behind nginx with that page's configuration. */
export function useProductionSetUp({ env } = {}) {
  const proxy = {};
  const site = useInstallation(async () => {
    proxy.port = await freePort();
    proxy.url = `https://localhost:${proxy.port}`;
    const settings = parse(blockOf('dotenv', { 'https://berthage.example.com': proxy.url }));
    return { ownPostgres: { tls: true }, env: { ...settings, ...env } };
  });
  beforeAll(async () => {
    const authority = makeAuthority(site.folder);
    const { cert, key } = authority.issue('proxy', 'localhost');
    const nginx = await startNginx(() =>
      blockOf('nginx', {
        '127.0.0.1:4820': new URL(site.url).host,
        'listen 443': `listen 127.0.0.1:${proxy.port}`,
        '/etc/ssl/berthage/fullchain.pem': cert,
        '/etc/ssl/berthage/key.pem': key,
        '/var/log/nginx/berthage.log': 'access.log',
      }),
    );
    const clientEnv = { BERTHAGE_URL: proxy.url, NODE_EXTRA_CA_CERTS: authority.ca, SSL_CERT_FILE: authority.ca };
    Object.assign(proxy, nginx, { ca: readFileSync(authority.ca), clientEnv });
  });
  afterAll(() => proxy.stop?.());
  return { site, proxy };
}
