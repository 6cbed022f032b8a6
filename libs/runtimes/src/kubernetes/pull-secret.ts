import { readFileSync } from 'node:fs';

export const PULL_SECRET = 'berthage-registries';

/**
 * A pod can use only Secrets of its own namespace, and the controller may read none. So it is given the registries'
 * credentials as files in the form of Docker's config.json, which it reads for each pod, since they rotate.
 */
export function pullSecretManifest(files: readonly string[]): object {
  const auths = Object.fromEntries(files.flatMap((file) => Object.entries(authsIn(file))));
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: PULL_SECRET },
    type: 'kubernetes.io/dockerconfigjson',
    data: { '.dockerconfigjson': Buffer.from(JSON.stringify({ auths })).toString('base64') },
  };
}

function authsIn(file: string): Record<string, unknown> {
  const text = readFileSync(file, 'utf8');
  try {
    const { auths } = JSON.parse(text) as { auths?: Record<string, unknown> | null };
    if (auths && typeof auths === 'object') return auths;
  } catch {
    // The parser's message would quote the file, password and all.
  }
  throw new Error(`${file} must be JSON with "auths", as "kubectl create secret docker-registry" writes it`);
}
