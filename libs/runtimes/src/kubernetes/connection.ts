import type { RequestOptions } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node';
import type { Connect } from '../containers/json-api';

/** Requests share their credentials for this long, since the client would start a plugin for each one that finds them expired. */
const REUSE_MS = 5000;
const SIGN_IN_TIMEOUT_MS = 30_000;

/** The official client reads the kubeconfig or the pod's service account, runs sign-in plugins, and renews tokens. */
export function connectionFrom(kubeconfig: string | undefined): Connect {
  const config = new KubeConfig();
  if (kubeconfig !== undefined) config.loadFromFile(kubeconfig);
  else if (process.env.KUBERNETES_SERVICE_HOST !== undefined) config.loadFromCluster();
  else throw new Error('this is no pod, and KUBECONFIG is not set');
  const cluster = config.getCurrentCluster();
  if (cluster === null) throw new Error(`${kubeconfig ?? ''} has no current context`);
  const { protocol, hostname, port, pathname } = new URL(cluster.server);
  // The client refuses plain HTTP, which `kubectl proxy` speaks, unless this is set.
  if (protocol === 'http:') Object.assign(cluster, { skipTLSVerify: true });

  const signIn = async (): Promise<RequestOptions> => {
    const options: RequestOptions = {};
    await config.applyToHTTPSOptions(options).catch((error: unknown) => {
      throw new Error(`signing in failed: ${(error as Error).message.trim()}`);
    });
    return {
      ...options,
      // The client makes a new agent each time, so no connection would be used twice.
      agent: cluster.proxyUrl === undefined ? undefined : options.agent,
      protocol,
      hostname: hostname.replace(/^\[|\]$/g, ''),
      port,
      path: pathname.replace(/\/$/, ''),
    };
  };

  let latest: { at: number; options: Promise<RequestOptions> } | undefined;
  return () => {
    if (latest === undefined || performance.now() - latest.at > REUSE_MS)
      latest = { at: performance.now(), options: withTimeout(signIn()) };
    return latest.options;
  };
}

/** A plugin may wait for a person to sign in. */
function withTimeout(signingIn: Promise<RequestOptions>): Promise<RequestOptions> {
  return new Promise((resolve, reject) => {
    const message = `the kubeconfig's sign-in plugin gave no answer in ${SIGN_IN_TIMEOUT_MS / 1000} s`;
    const timer = setTimeout(() => reject(new Error(message)), SIGN_IN_TIMEOUT_MS);
    void signingIn.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
