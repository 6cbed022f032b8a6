import { readFileSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import { dirname, resolve } from 'node:path';
import { parse } from 'yaml';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

type Fields = Partial<Record<string, string>>;
type Named<Key extends string> = ({ name: string } & Record<Key, Fields>)[];

interface Kubeconfig {
  'current-context'?: string;
  contexts?: Named<'context'>;
  clusters?: Named<'cluster'>;
  users?: Named<'user'>;
}

/** A pod's token is read for each request, because the kubelet replaces it within the hour. */
export function connectionFrom(kubeconfig: string | undefined): () => RequestOptions {
  if (kubeconfig !== undefined) return fromKubeconfig(kubeconfig);
  const { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port } = process.env;
  if (hostname === undefined) throw new Error('this is no pod, and KUBECONFIG is not set');
  const ca = readFileSync(`${SERVICE_ACCOUNT}/ca.crt`);
  return () => ({
    protocol: 'https:',
    hostname,
    port,
    ca,
    headers: bearer(readFileSync(`${SERVICE_ACCOUNT}/token`, 'utf8')),
  });
}

function fromKubeconfig(path: string): () => RequestOptions {
  const config = (parse(readFileSync(path, 'utf8')) ?? {}) as Kubeconfig;
  const context = config.contexts?.find(({ name }) => name === config['current-context'])?.context;
  const cluster = config.clusters?.find(({ name }) => name === context?.cluster)?.cluster;
  const user = config.users?.find(({ name }) => name === context?.user)?.user;
  if (cluster?.server === undefined || user === undefined) throw new Error(`${path} has no current context`);

  const contents = (fields: Fields, name: string): Buffer | undefined => {
    const [data, file] = [fields[`${name}-data`], fields[name]];
    if (data !== undefined) return Buffer.from(data, 'base64');
    return file === undefined ? undefined : readFileSync(resolve(dirname(path), file));
  };
  const tls = {
    ca: contents(cluster, 'certificate-authority'),
    cert: contents(user, 'client-certificate'),
    key: contents(user, 'client-key'),
  };
  if (user.token === undefined && tls.cert === undefined)
    throw new Error(`the user in ${path} has neither a token nor a client certificate`);
  const { protocol, hostname, port } = new URL(cluster.server);
  return () => ({ protocol, hostname: hostname.replace(/^\[|\]$/g, ''), port, ...tls, headers: bearer(user.token) });
}

function bearer(token: string | undefined): Record<string, string> {
  return token === undefined ? {} : { authorization: `Bearer ${token.trim()}` };
}
