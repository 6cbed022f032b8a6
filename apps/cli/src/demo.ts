import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Client } from '@berthage/client';
import { uploadFolder } from './bundle/upload';
import { createProject } from './commands/project';
import { findProject } from './context';
import { Failure } from './failure';
import { defaultDataDir, localLogin } from './login';
import { waitForRollout } from './waiting';

const PROJECT = 'default/incident-agent';
// Relative to the built file, which is in dist/.
const EXAMPLE = fileURLToPath(new URL('../examples/incident-agent', import.meta.url));
const BIN = fileURLToPath(new URL('../bin', import.meta.url));

const quoted = (path: string): string => (/^[\w./-]+$/.test(path) ? path : `'${path.replaceAll("'", `'\\''`)}'`);

/** Deploys the example agent unless that has been done, and returns what to try next. */
export async function setUpDemo(url: string, dataDir: string): Promise<string> {
  const login = localLogin(dataDir);
  if (login === undefined)
    throw new Failure(`--demo needs the first operator's key, and there is no admin-token in ${dataDir}.`);
  const client = new Client(url, login.token);
  const [existing, wasAdded] = [await findProject(client, PROJECT), join(dataDir, 'demo-added')];
  if (!existing && existsSync(wasAdded))
    return `The example project was deleted. To have it again, remove ${wasAdded}.`;
  const { id: projectId } = existing ?? (await createProject(client, PROJECT)).body;
  writeFileSync(wasAdded, '');

  const target = { projectId, environment: 'production' };
  let { status, deploymentId } = await client.call('getEnvironment', target);
  if (status === 'not_deployed') {
    await client.call('deploy', {
      ...target,
      body: { artifactId: (await uploadFolder(client, projectId, EXAMPLE)).id },
    });
    ({ status, deploymentId } = await client.call('getEnvironment', target));
  }
  const error = deploymentId === null ? null : (await waitForRollout(client, deploymentId)).body.error;
  if (error)
    throw new Failure(`The example could not be deployed. ${[error.message, ...error.lastLogLines].join('\n')}`);

  const run = `berthage run triage --env production --input '{"service": "checkout"}'`;
  const commands = [
    `export PATH=${quoted(BIN)}:"$PATH"`,
    ...(dataDir === defaultDataDir(process.env) ? [] : [`export BERTHAGE_DATA_DIR=${quoted(dataDir)}`]),
    `cd ${quoted(EXAMPLE)}`,
    ...(status === 'stopped' ? ['berthage env start production'] : []),
    run,
    'berthage worker-size escalate medium-2x --env production',
    run,
  ];
  return `The example agent is deployed to ${PROJECT}. It needs 1.5 GB, and a worker has 1 GB by default.\nIn another terminal, see it killed, let its worker grow, and run it again:\n\n${commands.map((line) => `  ${line}`).join('\n')}\n`;
}
