import {
  endpointOf,
  type Operation,
  type OperationName,
  operations,
  permissions,
  type Rule,
} from '@berthage/contracts';
import { markdownTable } from './markdown-table';

const PROJECT = '/v1/projects/{projectId}';
const ENVIRONMENT = `${PROJECT}/environments/{environment}`;

/** A route goes under the first heading whose pattern matches its path. */
const SECTIONS: [heading: string, path: RegExp][] = [
  ['Runs and schedules', /\/(runs|run-batches|bulk-actions|backlog|schedules)\b/],
  ['Incidents', /\/incidents\b/],
  ['Sizes, quota and usage', /\/(worker-s\w+|escalation|quota|plans|memory-needs|usage|advice|capacity)\b/],
  ['Deployments', /\/(artifacts|deployments|promote|rollback)\b/],
  ['Secrets', /\/secret/],
  ['Webhooks', /\/webhooks\b/],
  ['Environments', /\/environments\b/],
  ['Members, tokens and the audit log', /\/(members|invitations|service-tokens|trusts|audit-log|users|operators)\b/],
  ['Organizations and projects', /\/(orgs|projects)\b/],
  ['Your account, and signing in', /\/(me|auth|device-logins)\b/],
  ['Other routes', /./],
];

const WITHOUT_ROLE = { public: 'anyone', signed_in: 'any credential', account: 'a person', worker: 'a worker' };

/** docs/reference/routes.md: each route of the API, and who may call it. */
export function routeReference(): string {
  const routes = (Object.keys(operations) as OperationName[])
    .map((name) => {
      const { method, path } = endpointOf(name);
      const operation: Operation = operations[name];
      return { name, method, path: path.replace(/:(\w+)/g, '{$1}'), operation };
    })
    .filter(({ path }) => !path.startsWith('/v1/worker/'));
  const sections = SECTIONS.flatMap((section) => {
    const rows = routes
      .filter(({ path }) => SECTIONS.find(([, pattern]) => pattern.test(path)) === section)
      .map(({ name, method, path, operation }) => [
        `\`${method} ${path.replace(ENVIRONMENT, 'E').replace(PROJECT, 'P')}\``,
        `\`${name}\``,
        operation.summary,
        whoMayCall(operation),
      ]);
    return [`## ${section[0]}`, markdownTable(['Route', 'Operation', 'Does', 'Who'], rows)];
  });
  return `${[
    '# Routes',
    '<!-- `npm run surface` writes this page from the operations in libs/shared/contracts. -->',
    `\`P\` stands for \`${PROJECT}\`, and \`E\` for \`P/environments/{environment}\`. The last column gives the lowest\n` +
      '[role](../concepts/access.md#roles) that may call the route, and in brackets the [scopes](../concepts/access.md#scopes) that let a service token call it.',
    'See also the [conventions](api.md), the fields in [the OpenAPI document](../openapi.json), and the [worker protocol](worker-protocol.md).',
    ...sections,
  ].join('\n\n')}\n`;
}

function whoMayCall({ access, runTokenScope }: Operation): string {
  if (access in WITHOUT_ROLE) return WITHOUT_ROLE[access as keyof typeof WITHOUT_ROLE];
  const { role, operator, scopes }: Rule = permissions[access as keyof typeof permissions];
  return [
    scopes ? `${role} (${scopes.join(', ')})` : role,
    ...(operator ? ['operator'] : []),
    ...(runTokenScope ? [`run token (${runTokenScope})`] : []),
  ].join(', or ');
}
