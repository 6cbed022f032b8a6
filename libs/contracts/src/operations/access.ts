import { z } from 'zod';
import { AuditEntry, Me, Org } from '../access';
import { pageOf, PageQuery, Slug } from '../common';
import { type Operations, SlugOnly } from './operation';

export const accessOperations = {
  me: { summary: 'Who the credential belongs to', access: 'signed_in', response: Me },

  listOrgs: { summary: 'List organizations', access: 'signed_in', query: PageQuery, response: pageOf(Org) },
  createOrg: { summary: 'Create an organization', access: 'operate', body: SlugOnly, response: Org, status: 201 },
  getOrg: { summary: 'Get an organization', access: 'oversee', response: Org },
  updateOrg: {
    summary: 'Move an organization to a plan',
    access: 'operate',
    body: z.strictObject({ plan: Slug }),
    response: Org,
  },
  listAuditEntries: {
    summary: 'List changes, newest first',
    access: 'administer',
    query: PageQuery,
    response: pageOf(AuditEntry),
  },
} as const satisfies Operations;
