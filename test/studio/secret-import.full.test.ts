import { describe, expect, test } from 'vitest';
import { variable } from '../access/secrets';
import { accessibilityFaults, chromiumPath } from '../support/browser';
import { newAgent, useSharedInstallation } from '../support/fixtures';
import { ask, button, row, shows, useStudio } from './use-studio';

describe.skipIf(!chromiumPath)('Studio', () => {
  const site = useSharedInstallation();
  const open = useStudio(site);

  test('imports secrets from pasted lines and from a file', async () => {
    const { agent } = await newAgent(site);
    const page = await open(site.client);
    await page.goto(`/projects/${agent.project}/settings/secrets`);

    const dialog = await ask(page, 'Import .env', { 'Or paste its lines': 'A=1\noops\nB=x#y' }, 'Import');
    await shows(dialog.getByRole('alert'), /Line 2 is not NAME=value.*Line 3 has a #/s);
    expect(await accessibilityFaults(page)).toEqual([]);
    await dialog.getByLabel('Or paste its lines').fill('A=1\n  \nB="x#y"');
    await button(dialog, 'Import').click();
    await shows(dialog, 'Set 2 secrets for the project: A, B.');
    await button(dialog, 'Close').click();

    await button(page, 'Import .env').click();
    const buffer = Buffer.from('\ufeffC="olé\r\nolà"\r\n', 'utf16le');
    await dialog.getByLabel('Choose a .env file').setInputFiles({ name: '.env', mimeType: 'text/plain', buffer });
    await dialog.getByRole('combobox').selectOption('production');
    await button(dialog, 'Import').click();
    await button(dialog, 'Close').click();
    await shows(row(page, 'production'), 'C');

    await agent.deploy();
    expect([await variable(agent, 'B'), await variable(agent, 'C')]).toEqual(['x#y', 'olé\nolà']);
  });
});
