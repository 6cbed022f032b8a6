import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { NestFastifyApplication } from '@nestjs/platform-fastify';

// Relative to the built file, which is in dist/.
const FOLDER = fileURLToPath(new URL('./studio', import.meta.url));

/** Named one by one, so that a mistyped API path still gets a problem and not a page. */
const PAGES = [
  ...['/', '/sign-in', '/reset-password', '/invitation', '/device', '/account', '/operator'],
  ...['/operator/*', '/orgs/*', '/projects/*'],
];

const HEADERS = {
  'content-security-policy': [
    "default-src 'none'",
    ...['script-src', 'style-src', 'img-src', 'connect-src'].map((kind) => `${kind} 'self'`),
    ...['base-uri', 'form-action', 'frame-ancestors'].map((kind) => `${kind} 'none'`),
    "require-trusted-types-for 'script'",
  ].join('; '),
  'cache-control': 'no-cache',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
};

export function serveStudio(app: NestFastifyApplication): void {
  const page = readFileSync(join(FOLDER, 'index.html'));
  const fastify = app.getHttpAdapter().getInstance();
  for (const path of PAGES)
    fastify.get(path, (_, reply) => reply.type('text/html; charset=utf-8').headers(HEADERS).send(page));
  app.useStaticAssets({
    root: join(FOLDER, 'assets'),
    prefix: '/assets/',
    preCompressed: true,
    immutable: true,
    maxAge: '1y',
    wildcard: false,
  });
}
