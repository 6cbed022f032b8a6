import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { chromiumPath, launchBrowser, openTab } from '../support/browser';
import { cleanEnv, spawnCli } from '../support/cli';
import { times } from '../support/wait';
import { shows } from '../studio/use-studio';
import { LARGE, largeWorker } from './support';
import { useProductionSetUp } from './use-production';

const { site, proxy } = useProductionSetUp({ env: { BERTHAGE_SANDBOX: 'none' } });
const doctor = async () => {
  const env = cleanEnv(site.folder, { ...proxy.clientEnv, BERTHAGE_TOKEN: site.token });
  return (await spawnCli('doctor', { env })).stdout;
};

let browser;
beforeAll(async () => (browser = chromiumPath && (await launchBrowser())));
afterAll(() => browser?.close());

/** Each sends its signal only when the stream says that the run waits for it, so it ends only if events arrive at once. */
const FOLLOWERS = {
  TypeScript: [
    process.execPath,
    '--input-type=module',
    '-e',
    `import { Berthage } from './dist/sdk/client.js';
     const run = new Berthage({ url: process.env.BERTHAGE_URL, token: process.argv[1] }).run(process.argv[2]);
     for await (const { step } of run.follow()) if (step?.status === 'waiting') await run.signal('go', 'x'.repeat(${LARGE}));
     console.log(await run.result());`,
  ],
  Python: [
    'python3',
    '-B',
    '-c',
    `import os, sys
from berthage.client import Berthage
run = Berthage(os.environ["BERTHAGE_URL"], sys.argv[1]).run(sys.argv[2])
for event in run.follow():
    if event.step and event.step["status"] == "waiting":
        run.signal("go", "x" * ${LARGE})
print(run.result())`,
  ],
};

test.each(['TypeScript', 'Python'])(
  'a customer-hosted worker and a follower in %s work through the proxy',
  async (language) => {
    const { agent, submit } = await largeWorker(site, language, proxy.clientEnv);
    const [recording, waiting] = [await submit('result'), await submit('signal', 0)];
    const [program, ...args] = FOLLOWERS[language];
    const env = cleanEnv(site.folder, { ...proxy.clientEnv, PYTHONPATH: 'libs/sdk/python/src' });
    const { stdout } = await promisify(execFile)(program, [...args, site.token, waiting], { env });
    expect([Number(stdout), (await agent.ended(recording)).output]).toEqual([LARGE, LARGE]);

    const burst = await agent.allEnded(await Promise.all(times(40, () => submit('result', 1))));
    expect(burst.map(({ output, attempts }) => [output, attempts.length])).toEqual(times(40, () => [1, 1]));
  },
);

// This goes last, since it stops the server.
test.runIf(chromiumPath)(
  'Studio and doctor work through the proxy, warn of unconfined tenants, and explain its 502',
  async () => {
    await site.call('createOrg', { body: { slug: 'second' } });
    // The browser resolves no names.
    const origin = `https://127.0.0.1:${proxy.port}`;
    const { page } = await openTab(browser, origin, { ignoreHTTPSErrors: true });
    await page.goto((await site.call('createSignInLink', {})).url.replace(proxy.url, origin));
    await shows(page, /2 organizations share this host.*because BERTHAGE_SANDBOX is none/);
    expect(await page.context().cookies()).toMatchObject([{ name: '__Host-berthage_session', secure: true }]);
    expect(await doctor()).toMatch(
      /warning +tenants +2 organizations share this host.*\n +Fix: Unset BERTHAGE_SANDBOX/,
    );

    await site.controller.stop();
    await shows(page, `A proxy in front of ${origin} got no answer from Berthage (status 502)`);
    expect(await doctor()).toMatch(
      /failed +server +No Berthage server answers.*\n +Fix: A proxy in front .* \(status 502\)/,
    );
  },
);
