import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { Berthage } from '@berthage/sdk/client';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { customerAgent } from '../support/customer-hosted';
import { readStream, told } from '../support/event-stream';
import { newAgent, useSharedAgent, useSharedInstallation } from '../support/fixtures';
import { startNginx } from '../support/nginx';
import { freePort, times, until } from '../support/wait';
import { LARGE, largeFolder, largeWorker } from './support';

const site = useSharedInstallation();
const sharedAgent = useSharedAgent(site);
const TOO_LARGE = String.raw`A proxy in front of \S+ refused a request of 1\.4\d* MiB as too large .* client_max_body_size\.$`;

/** At its root, nginx has its defaults. Under each other path it has one fault more. */
let nginx, url;
beforeAll(async () => {
  const [port, closedPort] = [await freePort(), await freePort()];
  url = `http://127.0.0.1:${port}`;
  nginx = await startNginx(
    () => `server {
      listen 127.0.0.1:${port};
      location / { proxy_pass ${site.url}; }
      location /down/ { proxy_pass http://127.0.0.1:${closedPort}; }
      location /closed/ { deny all; }
      location /moved/ { return 301 https://berthage.example.com/sign-in?state=secret; }
      location /unbuffered/ { proxy_pass ${site.url}/; proxy_http_version 1.1; proxy_request_buffering off; client_max_body_size 20k; }
      location /hasty/ { proxy_pass ${site.url}/; }
      location ~ ^/hasty(/v1/(worker/claim|runs/.*))$ { proxy_pass ${site.url}$1$is_args$args; proxy_read_timeout 500ms; }
    }`,
  );
});
afterAll(() => nginx?.stop());

const seen = (...words) => nginx.requests().filter((line) => words.every((word) => line.includes(word)));

async function python(program, ...args) {
  const env = { PATH: process.env.PATH, PYTHONPATH: 'libs/sdk/python/src' };
  const header = 'import json, sys\nfrom berthage.client import Berthage, BerthageError\n';
  return JSON.parse((await promisify(execFile)('python3', ['-B', '-c', header + program, ...args], { env })).stdout);
}

describe('the CLI', () => {
  test("says that a proxy's limit refused a deploy", async () => {
    const { agent } = await newAgent(site);
    const { code, stderr } = await agent.cli('deploy --env production', {
      cwd: largeFolder(site),
      env: { BERTHAGE_URL: url },
    });
    expect([code, stderr.trim().split('\n').at(-1)]).toEqual([
      1,
      expect.stringMatching(
        /^A proxy in front of \S+ refused the request as too large .*client_max_body_size\. This upload is [\d.]+ MiB/,
      ),
    ]);
  });

  test.each([
    ['down', 'got no answer from Berthage (status 502). The server may be down or restarting.', 4],
    ['closed', "refused the request (status 403), so Berthage did not see it. Check the proxy's rules.", 1],
    [
      'moved',
      "redirects to https://berthage.example.com (status 301). If that is Berthage's address, use it instead.",
      1,
    ],
  ])('explains the answer under /%s, and asks again only if that may help', async (path, explanation, tries) => {
    const { stderr } = await site.cli('auth status', { env: { BERTHAGE_URL: `${url}/${path}` } });
    expect(stderr).toBe(`A proxy in front of ${url}/${path} ${explanation}\n`);
    await until(() => seen(`/${path}/v1/me`).length === tries);
  });
});

describe("the SDKs' clients", () => {
  test('name the limit that refused an input, and follow no redirect', async () => {
    const { agent } = await sharedAgent();
    const options = { token: site.token, project: agent.projectId, environment: 'production' };
    const refusal = (base, input) =>
      new Berthage({ url: base, ...options })
        .start('echo', input)
        .catch(({ code, status, message }) => [code, status, message]);
    const inPython = await python(
      `def refusal(base, input):
    try:
        Berthage(base, sys.argv[2], project=sys.argv[3], environment="production").start("echo", input)
    except BerthageError as error:
        return error.code, error.status, error.message
print(json.dumps([refusal(sys.argv[1], "x" * ${LARGE}), refusal(sys.argv[1] + "/moved", 1)]))`,
      url,
      site.token,
      agent.projectId,
    );
    const expected = [
      ['PAYLOAD_TOO_LARGE', 413, expect.stringMatching(new RegExp(TOO_LARGE))],
      ['UNREACHABLE', 0, expect.stringContaining('redirects to https://berthage.example.com (status 301)')],
    ];
    expect([await refusal(url, 'x'.repeat(LARGE)), await refusal(`${url}/moved`, 1)]).toEqual(expected);
    expect(inPython).toEqual(expected);
  });

  test('get events while the run goes on, though the proxy buffers answers', async () => {
    const { agent, world } = await sharedAgent();
    const runId = await agent.submit([{ name: 'talk', emits: ['first'], gate: 'heard' }]);
    let last;
    for await (last of new Berthage({ url, token: site.token }).run(runId).follow())
      if (last.value === 'first') world.open('heard');
    expect(last.run.status).toBe('completed');
  });

  test('outlast a proxy that cuts every wait and stream short', async () => {
    const { agent, world } = await sharedAgent();
    const [hasty, options] = [`${url}/hasty`, { project: agent.projectId, environment: 'production' }];
    const input = {
      world: world.url,
      moves: [
        { name: 'one', emits: ['a'], gate: 'go' },
        { name: 'two', emits: ['b'], does: 'return', amount: 2 },
      ],
    };
    const run = await new Berthage({ url: hasty, token: site.token, ...options }).start('script', input);
    const follow = async () => {
      const values = [];
      for await (const { type, value } of run.follow()) if (type === 'chunk') values.push(value);
      return values;
    };
    const results = Promise.all([
      follow(),
      run.result(),
      python(
        `berthage = Berthage(sys.argv[1], sys.argv[2], project=sys.argv[3], environment="production")
print(json.dumps(berthage.start("script", json.loads(sys.argv[4])).result()))`,
        hasty,
        site.token,
        agent.projectId,
        JSON.stringify(input),
      ),
    ]);
    // An answer to a request that does not wait is what tells a client that the server is well.
    await until(
      () => seen(`${run.id}?wait=0 `, '" 200 ').length > 0 && seen('?wait=0 ', '" 200 ', 'berthage-python').length > 0,
    );
    await until(() => seen(`${run.id}/events`).length > 1);
    world.open('go');
    expect(await results).toEqual([
      ['a', 'b'],
      [expect.any(Number), 2],
      [expect.any(Number), 2],
    ]);
  });
});

test.each(['TypeScript', 'Python'])('a %s worker fails only what the proxy refuses as too large', async (language) => {
  const { agent, worker, submit } = await largeWorker(site, language, { BERTHAGE_URL: `${url}/hasty` });
  // Its claims are cut short too.
  await until(() => worker.output.includes('stopped waiting for Berthage (status 504)'));

  const places = ['result', 'output', 'child', 'signal', 'input', 'chunk'];
  const runIds = await Promise.all([
    ...places.map((where) => submit(where)),
    ...times(3, () => submit('result', 600_000)),
  ]);
  await agent.call('signalRun', { runId: runIds[3], body: { name: 'go', value: 'x'.repeat(LARGE) } });
  const [result, output, child, signal, input, chunk, ...smaller] = await agent.allEnded(runIds);
  const saying = (start) => expect.stringMatching(new RegExp(`${start}\\. ${TOO_LARGE}`));

  expect(smaller.map((run) => run.output)).toEqual(times(3, () => 600_000));
  expect(result.error).toMatchObject({ stepId: '0', message: saying('The result of produce could not be stored') });
  expect(await agent.refusal('retryRun', { runId: result.id, body: {} })).toMatchObject({ code: 'RETRY_WOULD_REPEAT' });
  expect(output.error.message).toEqual(saying('The output of the run could not be stored'));
  expect(child.error.message).toEqual(saying('The child run large could not be started'));
  expect(input).toMatchObject({ output: LARGE, warnings: [saying('The input of measure was not stored')] });
  expect(chunk).toMatchObject({ output: 3, warnings: [saying('Some live output was dropped')] });
  expect((await readStream(site, chunk.id)).map(told).filter((event) => event.startsWith('chunk'))).toEqual([
    'chunk 0 "before"',
    'chunk 0 "after"',
  ]);
  // If the signal came while the run was away, the server stored it, and the worker had nothing to send.
  expect([LARGE, saying('The result of go could not be stored')]).toContainEqual(signal.output ?? signal.error.message);
  expect(worker.child.exitCode).toBe(null);
});

test.each([
  ['holds back', '', false],
  ['passes on and then cuts', '/unbuffered', true],
])('a busy worker loses nothing if nginx %s its channel', async (_, path, carriesAnswers) => {
  const { agent, start } = await customerAgent(site);
  const worker = start({ BERTHAGE_URL: url + path });
  const moves = times(15, (at) => ({ name: `step ${at}` }));
  const run = async () => expect((await agent.run(moves)).attempts).toMatchObject([{ endReason: 'finished' }]);
  // nginx logs a request when it has ended, with the size of its answer after the status.
  const line = await until(() => run().then(() => seen(`POST ${path}/v1/worker/channel`)[0]));
  expect(Number(/" \d+ (\d+)/.exec(line)[1]) > 500).toBe(carriesAnswers);
  await run();
  expect(worker.output).not.toContain('cannot reach');
});
