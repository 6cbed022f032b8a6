import { z } from 'zod';
import { Project } from '../access';
import { Id, pageOf, PageQuery, Slug, Timestamp } from '../common';
import { Environment, EnvironmentEdit, NewEnvironment } from '../environments';
import * as sizes from '../sizes';
import { Conditional, DryRun, Force, type Operations, SlugOnly } from './operation';

const AcrossTenants = PageQuery.extend({ org: Slug.optional(), from: Timestamp.optional(), to: Timestamp.optional() });

export const projectOperations = {
  listProjects: {
    summary: 'List the projects that the caller may see',
    access: 'signed_in',
    query: AcrossTenants.extend({ slug: Slug.optional() }),
    response: pageOf(Project),
  },
  listOrgProjects: {
    summary: 'List an organization’s projects',
    access: 'oversee',
    query: PageQuery,
    response: pageOf(Project),
  },
  createProject: { summary: 'Create a project', access: 'administer', body: SlugOnly, response: Project, status: 201 },
  getProject: { summary: 'Get a project', access: 'oversee', response: Project },
  deleteProject: { summary: 'Delete a project', access: 'administer', query: Force },
  getQuota: { summary: 'Get a project’s quota and its use', access: 'oversee', response: sizes.Quota },
  setQuota: { summary: 'Override the plan’s quota', access: 'operate', body: sizes.QuotaLimit, response: sizes.Quota },
  clearQuota: { summary: 'Go back to the plan’s quota', access: 'operate', response: sizes.Quota },

  listAllEnvironments: {
    summary: 'List the environments of every project that the caller may see',
    access: 'signed_in',
    query: AcrossTenants.extend({ project: z.union([Id, Slug]).optional() }),
    response: pageOf(Environment),
  },
  listEnvironments: {
    summary: 'List environments',
    access: 'inspect',
    query: PageQuery,
    response: pageOf(Environment),
  },
  createEnvironment: {
    summary: 'Create an environment',
    access: 'administer',
    body: NewEnvironment,
    response: Environment,
    status: 201,
  },
  getEnvironment: { summary: 'Get an environment', access: 'inspect', response: Environment },
  updateEnvironment: {
    summary: 'Scale an environment, or change its other settings',
    access: 'deploy',
    query: DryRun.extend(Conditional.shape),
    body: EnvironmentEdit,
    response: Environment,
  },
  deleteEnvironment: { summary: 'Delete an environment', access: 'administer', query: Force.extend(Conditional.shape) },
  stopEnvironment: {
    summary: 'Drain an environment’s workers',
    access: 'deploy',
    query: Conditional,
    response: Environment,
  },
  startEnvironment: {
    summary: 'Start a stopped environment',
    access: 'deploy',
    query: Conditional,
    response: Environment,
  },
} as const satisfies Operations;
