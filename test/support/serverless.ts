import { join, resolve } from 'node:path';
import { hostedAgent, runProgram } from './own-workers';
import { freePort, until } from './wait';

/** A serverless environment, and `start` to serve its endpoint. Node's is HTTPS, with the certificate in the site's folder. */
export async function serverlessAgent(site, { python = false, timeoutMs, ...settings } = {}) {
  const { agent, world, folder } = await hostedAgent(site, 'serverless', settings);
  const port = await freePort();
  const url = python ? `http://127.0.0.1:${port}/` : `https://localhost:${port}/api/berthage`;
  const { signingSecret } = await agent.call('setEndpoint', { body: { url, timeoutMs } });
  const start = async (env) => {
    const program = runProgram(site, python ? ['python3', 'endpoint.py'] : [process.execPath, 'endpoint.js'], {
      cwd: folder,
      env: {
        ...{ PORT: String(port), CERTIFICATE: join(site.folder, 'both.pem'), BERTHAGE_SIGNING_SECRET: signingSecret },
        ...{ HOME: process.env.HOME, PYTHONPATH: resolve('dist/sdk-python/src'), PYTHONDONTWRITEBYTECODE: '1', ...env },
      },
    });
    await until(() => program.output.includes('listening'));
    return program;
  };
  const lastFailure = async () =>
    (
      await until(
        () => agent.call('getEndpoint'),
        (endpoint) => endpoint.lastFailure,
      )
    ).lastFailure.evidence;
  return { agent, world, start, url, signingSecret, lastFailure };
}
