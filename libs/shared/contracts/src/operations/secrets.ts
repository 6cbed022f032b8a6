import { z } from 'zod';
import { Flag } from '../common';
import { NewSecrets, Secret, SecretChange, SecretImport, SecretValue } from '../secrets';
import { Conditional, listOf, type Operations } from './operation';

const change = {
  access: 'set_secrets',
  query: Conditional.extend({ restart: Flag.default(true) }),
  response: SecretChange,
} as const;
const body = z.strictObject({ value: SecretValue });
const importing = { ...change, body: z.strictObject({ secrets: NewSecrets }), response: SecretImport } as const;

export const secretOperations = {
  listProjectSecrets: {
    summary: 'List the names of all secrets in a project',
    access: 'list_secrets',
    ...listOf(Secret),
  },
  importProjectSecrets: { summary: 'Set several secrets for every environment, all or none', ...importing },
  setProjectSecret: { summary: 'Set a secret for every environment', body, ...change },
  deleteProjectSecret: { summary: 'Delete a secret of the project', ...change },
  listEnvironmentSecrets: {
    summary: 'List the names of the secrets that an environment’s workers get',
    access: 'list_secrets',
    ...listOf(Secret),
  },
  importEnvironmentSecrets: { summary: 'Set several secrets for one environment, all or none', ...importing },
  setEnvironmentSecret: { summary: 'Set a secret for one environment', body, ...change },
  deleteEnvironmentSecret: { summary: 'Delete a secret of an environment', ...change },
} as const satisfies Operations;
