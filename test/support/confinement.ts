import { expect } from 'vitest';
import { deployedAgent, host } from './fixtures';

export const shell = async (agent, command) =>
  (await agent.run([{ name: 'shell', does: 'shell', amount: command }])).output[0];

export async function expectConfined(site) {
  const [{ agent }, { agent: other }] = [await deployedAgent(site), await deployedAgent(site)];
  const otherCode = (await shell(other, 'pwd')).trim();
  const refused = /Permission denied|No such file|Read-only|nonexistent/;
  const tries = [
    `cat ${site.controller.dataDir}/admin-token`,
    `cat ${otherCode}/worker.js`,
    'touch worker.js',
    ...(host.hasCgroups ? ['echo 1G > $BERTHAGE_CGROUP_DIR/memory.limit_in_bytes'] : []),
  ];
  for (const command of tries) expect(await shell(agent, command)).toMatch(refused);
  expect(await shell(agent, 'echo kept > $HOME/note && cat $HOME/note')).toBe('kept\n');
  if (host.switchesUid) expect(new Set(['0\n', await shell(agent, 'id -u'), await shell(other, 'id -u')]).size).toBe(3);
}
