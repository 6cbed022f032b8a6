import { spawn } from 'node:child_process';
import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { chromiumPath, launchBrowser, openTab } from '../support/browser';
import { useSharedInstallation } from '../support/fixtures';
import { unique } from '../support/installation';
import { endProcess, freePort, until } from '../support/wait';
import { button, shows } from './use-studio';

const site = useSharedInstallation();

/** Runs what `npm run studio` runs, on a copy of Studio that the test can edit. */
async function startVite() {
  for (const path of ['apps/studio', 'package.json', 'tsconfig.base.json'])
    cpSync(path, join(site.folder, path), { recursive: true });
  for (const path of ['libs', 'node_modules']) symlinkSync(resolve(path), join(site.folder, path));
  const port = await freePort();
  const vite = spawn(resolve('node_modules/.bin/vite'), ['apps/studio', '--port', String(port), '--strictPort'], {
    cwd: site.folder,
    env: { PATH: process.env.PATH, BERTHAGE_URL: site.url },
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  onTestFinished(() => endProcess(vite, 'SIGTERM'));
  let output = '';
  vite.stdout.on('data', (text) => (output += text));
  await until(() => output.includes('ready in'));
  return `http://127.0.0.1:${port}`;
}

test.runIf(chromiumPath)('under Vite, an edit shows at once, what was typed stays, and signing in works', async () => {
  const org = `org-${unique()}`;
  await site.call('createOrg', { body: { slug: org } });
  const { email, password } = await site.addMember(org, 'admin');
  const [url, browser] = await Promise.all([startVite(), launchBrowser()]);
  onTestFinished(() => browser.close());
  const { page, faults } = await openTab(browser, url);
  await page.goto('/sign-in');
  await page.getByLabel('Email').fill(email);
  await page.getByLabel('Password').fill(password);

  const source = join(site.folder, 'apps/studio/src/entry/sign-in-page.tsx');
  writeFileSync(source, readFileSync(source, 'utf8').replace('title="Sign in"', 'title="Welcome back"'));
  await shows(page, 'Welcome back');
  expect(await page.getByLabel('Email').inputValue()).toBe(email);

  await button(page, 'Sign in').click();
  // Signing out is a change made with the cookie, so it also passes the server's check against cross-site requests.
  await page.getByRole('button', { name: 'Sign out', includeHidden: true }).dispatchEvent('click');
  await shows(page, 'Welcome back');
  expect(faults).toEqual([]);
});
