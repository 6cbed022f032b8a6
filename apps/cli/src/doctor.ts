import { ApiError, Client, UnreachableError } from '@berthage/client';
import { type Check, explainProxyAnswer, failed, ok, warning } from '@berthage/contracts';
import { Failure } from './failure';
import type { Environment } from './invocation';
import { findLogin, localLogin, type Login } from './login';

/** A server builds its OpenAPI document when that is first asked for, which takes seconds on a busy host. */
const TIMEOUT_MS = 20_000;

/** As `engines` in package.json. */
export function checkNode(version: string): Check {
  const [major = 0, minor = 0] = version.split('.').map(Number);
  const isSupported = major >= 24 || (major === 22 && minor >= 13) || (major === 20 && minor >= 19);
  return isSupported
    ? ok('node', version)
    : failed('node', version, 'Install Node 20.19, 22.13 or 24, or later in that line.');
}

/** The server and the key that other commands would use, or those of the data folder if the user named one. */
export async function checkConnection(
  env: Environment,
  dataDir: string,
  version: string,
  prefersLocal: boolean,
): Promise<{ checks: Check[]; isRemote: boolean }> {
  const local = localLogin(dataDir);
  let login: Login;
  try {
    login = prefersLocal && local ? local : findLogin(env);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    const isRemote = Boolean(env.BERTHAGE_URL?.trim());
    const fix = 'Start "berthage server" here, or run "berthage auth login --url URL".';
    return { checks: [(isRemote ? failed : warning)('login', error.message.replace(/\. .*/, ''), fix)], isRemote };
  }
  const isRemote = login.source !== local?.source;
  const server = await checkServer(login.url, version, isRemote);
  return { checks: [server, ...(server.status === 'failed' ? [] : await checkKey(login))], isRemote };
}

async function checkServer(url: string, ownVersion: string, isRemote: boolean): Promise<Check> {
  const get = async <Body>(path: string): Promise<Body> => {
    const response = await fetch(url + path, { signal: AbortSignal.timeout(TIMEOUT_MS), redirect: 'manual' });
    const { status, headers } = response;
    if (!headers.get('content-type')?.includes('json'))
      throw new UnreachableError(explainProxyAnswer(url, { status, location: headers.get('location') }), status);
    return (await response.json()) as Body;
  };
  let version: string;
  let readiness: { status: unknown; jobs?: string; detail?: string };
  try {
    version = (await get<{ info: { version: string } }>('/openapi.json')).info.version;
    readiness = await get('/readyz');
  } catch (error) {
    const { reason, message: explanation } =
      error instanceof UnreachableError ? error : UnreachableError.from(url, error);
    if (reason !== 'no_answer') return failed('server', `No Berthage server answers at ${url}`, explanation);
    const { code, message } = ((error as Error).cause ?? error) as { code?: unknown; message: string };
    const fix = isRemote ? 'Check the address, and that the server is running.' : 'Start it: berthage server';
    return failed('server', `No Berthage server answers at ${url} (${typeof code === 'string' ? code : message})`, fix);
  }
  const what = `Berthage ${version} at ${url}`;
  if (readiness.status !== 'ok')
    return failed(
      'server',
      `${what} is not ready: ${readiness.detail ?? ''}`,
      'Run "berthage doctor" on its host, and read its log.',
    );
  if (readiness.jobs === 'stalled')
    return failed(
      'server',
      `${what} answers, but no controller is at work, so no worker starts or is replaced`,
      'Start "berthage server --role controller", or read its log.',
    );
  if (readiness.jobs !== 'consumed')
    return warning(
      'server',
      `${what} is ready, but no job comes through its queue`,
      "Check that Redis is running, and read the controller's log.",
    );
  if (version === ownVersion) return ok('server', `${what} is ready`);
  return warning(
    'server',
    `${what} is ready, and this CLI is ${ownVersion}`,
    'Upgrade the older one, to have every command.',
  );
}

async function checkKey({ url, token, source }: Login): Promise<Check[]> {
  try {
    const client = new Client(url, token);
    const { user, credential } = await client.call('me', {});
    const login = ok('login', `${user?.email ?? user?.name ?? credential.name}, by ${source}`);
    return [login, ...(user?.operator ? await checkTenants(client) : [])];
  } catch (error) {
    if (!(error instanceof ApiError || error instanceof UnreachableError)) throw error;
    const fix =
      'Run "berthage auth login". An operator with no way in runs "berthage auth recover" on the server\'s host.';
    return [failed('login', `The key from ${source} does not work: ${error.message}`, fix)];
  }
}

/** The running server's own view, which can differ from what this shell would get. A 0.1.0 server has no such route. */
async function checkTenants(client: Client): Promise<Check[]> {
  const { items } = await client.call('listWarnings', {}).catch(() => ({ items: [] }));
  return items.map(({ detail, fix }) => warning('tenants', detail, fix));
}
