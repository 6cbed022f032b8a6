import { spawnSync } from 'node:child_process';
import { BIN, cleanEnv } from '../../support/cli';
import { deployAgent, startInstallation } from '../berthage';
import { inTurns, row, timed } from '../figures';
import { startFastify } from '../floors';
import { fillHistory } from '../history';
import { applyLoad, send } from '../load';

export async function measureRequests(onEnd) {
  const site = await startInstallation(onEnd);
  const berthage = await deployAgent(site);
  // Each request is for another project, so that no two can share an answer.
  await fillHistory(site, berthage, { projects: 1000, runs: 0 });
  const ids = (await site.sql('SELECT id FROM projects')).map(({ id }) => id);
  const fastify = await startFastify(onEnd, site);
  const reads = [
    [
      (id) => `${site.url}/v1/projects/${id}/worker-size`,
      (answer) => answer.environments.some(({ deployedSize }) => deployedSize?.memoryMib > 0),
    ],
    [(id) => `${fastify}/${id}`, (answer, id) => answer.id === id],
  ];
  const [ours, bare] = await inTurns(reads, ([urlOf, isRight]) => {
    const read = async (number) => {
      const id = ids[number % ids.length];
      if (!isRight(await send('GET', urlOf(id), berthage.headers), id))
        throw new Error(`${urlOf(id)} answered wrongly`);
    };
    return applyLoad(read, 64, 5000);
  });

  const env = cleanEnv(site.folder, { BERTHAGE_URL: site.url, BERTHAGE_TOKEN: site.token });
  const commands = [
    [[BIN, 'worker-size', 'list'], /medium-2x/],
    [['-e', '0'], /^$/],
  ];
  const runToEnd = ([args, expected]) => {
    const { status, stdout, stderr } = spawnSync(process.execPath, args, { env, encoding: 'utf8' });
    if (status !== 0 || !expected.test(stdout)) throw new Error(stdout + stderr);
  };
  const [cli, node] = await inTurns(commands, async (command) => ({ ms: await timed(() => runToEnd(command)) }), 21);
  return [
    row('Authenticated GET of a project’s sizes a second', ours.perSecond, bare.perSecond, { atLeast: 0.25 }),
    row('Milliseconds for berthage worker-size list, against node -e 0', cli.ms, node.ms, { atMost: 4 }),
  ];
}
