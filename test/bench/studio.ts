// npm run bench:studio   times each page of Studio in a project with a long history
import { Agent } from '../support/agent';
import { launchBrowser, openTab } from '../support/browser';
import { Installation } from '../support/installation';
import { OutsideWorld } from '../support/outside-world';
import { startPostgres, startRedis } from '../support/services/services';
import { times } from '../support/wait';

const [RUNS, STEPS, ROUNDS] = [100_000, 10_000, 3];

/** One real run is copied, with its attempt and its audit entry. The long run is real, and the charts get 30 full days. */
async function addHistory(site, agent) {
  const killed = await agent.run([{ name: 'hog', does: 'allocate', amount: 600, policy: 'default' }]);
  const { id: seed } = await agent.run([{ name: 'one' }]);
  const copies = { runs: ['id', 'id'], attempts: ['run_id', 'run_id'], audit_entries: ['id', 'target'] };
  for (const [table, [key, match]] of Object.entries(copies)) {
    await site.sql(
      `INSERT INTO ${table} SELECT copy.* FROM ${table} t, generate_series(1, ${RUNS}) n,
         jsonb_populate_record(t, jsonb_build_object('${key}', t.${key} || n, 'ordinal', -n, 'idempotency_key', NULL)) copy
       WHERE t.${match} = $1`,
      [seed],
    );
  }
  const branches = times(50, () => times(STEPS / 50, (at) => ({ name: `step ${at}` })));
  const long = await agent.run([{ together: branches }]);
  await site.sql(
    `INSERT INTO history_rollups (environment_id, minute, completed, failed, measured_attempts, sum_mib, peak_mib)
     SELECT $1, date_trunc('minute', now()) - n * interval '1 min', 2, 1, 3, 90, 40 FROM generate_series(1, 30 * 1440) n
     ON CONFLICT DO NOTHING`,
    [(await agent.call('getEnvironment')).id],
  );
  await site.sql('ANALYZE');
  if (long.stepCount !== STEPS) throw new Error(`The long run took ${long.stepCount} steps: ${long.error?.message}`);
  return { long, incidentId: killed.error.incidentId };
}

/** Runs in the page, and looks at every frame. Playwright's own waiting would soon look only twice a second. */
async function timeOfSettling() {
  while (!document.querySelector('main:has(h1):not(:has(.loading))')) await new Promise(requestAnimationFrame);
  return performance.now();
}

const [postgres, redis, world, browser] = [
  await startPostgres(),
  await startRedis(),
  await OutsideWorld.start(),
  await launchBrowser(),
];
const site = await Installation.start({ postgres, redis });
try {
  const agent = await Agent.create(site, world, { size: 'small-1x' });
  const deployment = await agent.deploy();
  const { long, incidentId } = await addHistory(site, agent);
  const { page } = await openTab(browser, site.url);
  await page.goto((await site.call('createSignInLink')).url);
  await page.waitForURL(/\/projects\//);

  const inProject = [
    ...['', '/runs', '/runs?status=completed&environment=production', '/runs?workflow=none', `/runs/${long.id}`],
    ...['?hours=720', `/runs/${long.id}?step=199`],
    ...['/deployments', `/deployments/${deployment.id}`, '/memory', '/incidents', `/incidents/${incidentId}`],
    ...['environments', 'secrets', 'members', 'tokens', 'webhooks', 'audit'].map((name) => `/settings/${name}`),
  ];
  const others = [
    '/orgs/default',
    '/orgs/default/members',
    '/orgs/default/audit',
    '/account',
    '/operator',
    '/operator/audit',
  ];
  for (const path of [...inProject.map((rest) => `/projects/${agent.project}${rest}`), ...others]) {
    const rounds = [];
    while (rounds.length < ROUNDS) {
      await page.goto(path, { waitUntil: 'commit' });
      rounds.push(Math.round(await page.evaluate(timeOfSettling)));
    }
    console.log(`${String(rounds.sort((a, b) => a - b)[(ROUNDS - 1) / 2]).padStart(6)} ms  ${path}`);
  }
} finally {
  world.close();
  await browser.close();
  await site.dispose().finally(() => Promise.all([postgres.dispose(), redis.dispose()]));
}
