import type { LeftBehind } from './credentials';

/** Each thing that a removed member left behind, with the command that ends or replaces it. */
export function describeLeftBehind(left: LeftBehind): { what: string; command: string }[] {
  const item = (what: string, command: string, projectId: string): { what: string; command: string } => ({
    what,
    command: `berthage ${command} --project ${projectId}`,
  });
  return [
    ...left.serviceTokens.map(({ id, name, projectId }) =>
      item(`Service token ${name}`, `token revoke ${id}`, projectId),
    ),
    ...left.trusts.map(({ id, name, projectId }) => item(`Trust ${name}`, `trust delete ${id}`, projectId)),
    ...left.webhooks.map(({ id, url, projectId }) => item(`Webhook to ${url}`, `webhook delete ${id}`, projectId)),
    ...left.endpoints.map(({ environment, url, projectId }) =>
      item(`Endpoint of ${environment}, at ${url}`, `env endpoint clear --env ${environment}`, projectId),
    ),
    ...left.secrets.map(({ name, environment, projectId }) =>
      item(
        `Secret ${name}, whose value they may know`,
        `secret set ${name}${environment === null ? '' : ` --env ${environment}`}`,
        projectId,
      ),
    ),
  ];
}
