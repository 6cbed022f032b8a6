export const shell = async (agent, command) =>
  (await agent.run([{ name: 'shell', does: 'shell', amount: command }])).output[0];

/** In hex, so that a test can look at a secret without itself storing it in a run's output. */
export const variable = async (agent, name) =>
  Buffer.from((await shell(agent, `printf %s "$${name}" | od -An -v -tx1`)).replace(/\s/g, ''), 'hex').toString();

export async function setSecret(agent, name, value, { onProject = false, restart } = {}) {
  const { changes } = await agent.call(onProject ? 'setProjectSecret' : 'setEnvironmentSecret', {
    name,
    body: { value },
    query: { restart },
  });
  return Promise.all(changes.map(({ deploymentId }) => agent.rollout(deploymentId)));
}
