// npm run screenshot   lets the example agent run out of memory, and stores its incident's page for the README
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { Agent } from '../support/agent';
import { launchBrowser, openTab, settled } from '../support/browser';
import { Installation } from '../support/installation';
import { startPostgres, startRedis } from '../support/services/services';

const [postgres, redis, browser] = await Promise.all([startPostgres(), startRedis(), launchBrowser()]);
const site = await Installation.start({ postgres, redis });
try {
  const agent = await Agent.create(site, undefined, { slug: 'incident-agent', size: null });
  const cwd = join(site.folder, 'agent');
  cpSync('examples/incident-agent', cwd, { recursive: true });
  const { code, stderr } = await agent.cli('deploy --env production', { cwd });
  if (code !== 0) throw new Error(stderr);
  const { id } = await agent.call('submitRun', { body: { workflow: 'triage', input: { logsMib: 1536 } } });
  const { error } = await agent.ended(id);

  const { page } = await openTab(browser, site.url, { viewport: { width: 1200, height: 760 } });
  await page.goto((await site.call('createSignInLink')).url);
  await page.waitForURL(/\/projects\//);
  await page.goto(`/projects/${agent.project}/incidents/${error.incidentId}`);
  await settled(page);
  await page.screenshot({ path: 'docs/images/incident.png' });
} finally {
  await browser.close();
  await site.dispose().finally(() => Promise.all([postgres.dispose(), redis.dispose()]));
}
