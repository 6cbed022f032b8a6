import { DockerEngine } from '@berthage/runtimes';
import { expect, test } from 'vitest';
import { runtimeOn, standIn, workerSpec } from './stand-ins';

/** An engine with no image and no container, whose pulls end with `pulled`. */
async function engineWith(oldest, newest, pulled) {
  const { url, requests } = await standIn(({ path }, response) => {
    if (path === '/_ping') return [200, 'OK', { 'api-version': newest }];
    if (path.endsWith('/version')) return [200, { MinAPIVersion: oldest }];
    if (path.endsWith('/info')) return [200, { MemoryLimit: true, NCPU: 2 }];
    if (path.endsWith('/events')) return response.flushHeaders();
    if (path.endsWith('/containers/create')) return [404, { message: 'No such image' }];
    if (path.endsWith('/images/create')) return void response.end(`{"status":"Pulling"}\n${JSON.stringify(pulled)}\n`);
    return [200, []];
  });
  const options = { host: url.replace('http', 'tcp'), installationId: 'test', network: 'workers' };
  return { runtime: await runtimeOn(await DockerEngine.connect(options, () => undefined)), requests };
}

test.each([
  ['1.12', '1.41', 'v1.41'],
  ['1.44', '1.53', 'v1.51'],
  ['1.60', '1.100', 'v1.60'],
])('an engine that speaks %s to %s is asked in %s', async (oldest, newest, version) => {
  const { requests } = await engineWith(oldest, newest);
  const asked = requests.map(({ path }) => path).filter((path) => !/_ping|version/.test(path));
  expect(new Set(asked.map((path) => path.split('/')[1]))).toEqual(new Set([version]));
});

test.each([{ errorDetail: { message: 'no space left' } }, { error: 'no space left' }])(
  'a pull that ends in %j refuses the start',
  async (pulled) => {
    const { runtime } = await engineWith('1.44', '1.53', pulled);
    await expect(runtime.start(workerSpec())).rejects.toThrow('the image agent:1 could not be pulled: no space left');
  },
);
