import { expect, test } from 'vitest';
import { http, useInstallation } from '../support/fixtures';
import { times, until } from '../support/wait';

const LIMIT = 4;
const site = useInstallation({
  roles: ['api', 'api'],
  ownRedis: true,
  env: { BERTHAGE_MAX_REQUESTS_PER_SECOND: String(LIMIT), BERTHAGE_MAX_RUN_REQUESTS_PER_SECOND: '' },
});

const newKey = async () => (await site.call('createKey', { body: { name: 'key' } })).token;
const ask = (token, at = 0) => http({ url: site.apis[at].url, token }).get('/v1/worker-sizes');
const exhaust = async (token) =>
  until(async () => (await Promise.all(times(3 * LIMIT, () => ask(token)))).find(({ status }) => status === 429));

test('each credential has its own limit, a larger one for runs, and headers that say so', async () => {
  const [busy, quiet] = [await newKey(), await newKey()];
  const { headers, body } = await exhaust(busy);
  expect([body.code, headers['retry-after'], headers.ratelimit]).toEqual(['RATE_LIMITED', '1', '"management";r=0;t=1']);
  expect((await ask(quiet).expect(200)).headers).toMatchObject({
    'ratelimit-policy': '"management";q=4;w=1',
    ratelimit: '"management";r=3;t=1',
  });
  expect((await http(site, busy).get('/v1/runs/run_none').expect(404)).headers['ratelimit-policy']).toBe(
    '"runs";q=5000;w=1',
  );
  expect((await site.clientFor(busy).call('listPlans')).items).toHaveLength(1);
});

test("a process counts another's requests too", async () => {
  const token = await newKey();
  const left = async (at) => {
    const { headers } = await http({ url: site.apis[at].url, token }).get('/v1/runs/run_none');
    return Number(/r=(\d+)/.exec(headers.ratelimit)[1]);
  };
  // Counting alone, the second process's figure could only fall by one at a time.
  let last;
  await until(async () => {
    await left(0);
    const [before, now] = [last, (last = await left(1))];
    return now < before - 1;
  });
});

test('the limit holds without Redis', async () => {
  const token = await newKey();
  await site.redis.stop();
  await exhaust(token);
  await until(async () => (await ask(token)).status === 200);
});
