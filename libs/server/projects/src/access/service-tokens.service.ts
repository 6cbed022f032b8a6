import {
  actorIdOf,
  type Caller,
  faultsOf,
  issueCredential,
  Issuers,
  LISTED_TOKENS,
  revokeCredentials,
  toServiceToken,
  toTrust,
} from '@berthage/access';
import type {
  IssuedServiceToken,
  NewServiceToken,
  NewTrust,
  Page,
  PageQuery,
  ServiceToken,
  Trust,
} from '@berthage/contracts';
import { Database, newestFirst, newId, Problem, type Queries, type Rows, toPage } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Projects } from '../projects.service';
import { getEnvironment, type ProjectRecord } from '../projects.store';

const MAX_TRUSTS = 100;

type Rights = Pick<Rows.Trust, 'orgId' | 'projectId' | 'environmentId' | 'environment' | 'scopes' | 'createdBy'>;

/** A project's service tokens, and the trusts through which CI jobs get short-lived ones. */
@Injectable()
export class ServiceTokens {
  constructor(
    private readonly database: Database,
    private readonly projects: Projects,
    private readonly issuers: Issuers,
  ) {}

  async list(caller: Caller, projectId: string, query: PageQuery): Promise<Page<ServiceToken>> {
    const { orgId } = await this.projects.open(caller, projectId);
    const page = newestFirst(query, { orgId, projectId, ...LISTED_TOKENS });
    return toPage(await this.database.queries.credential.findMany(page), query, ({ id }) => id, toServiceToken);
  }

  create(caller: Caller, projectId: string, fields: NewServiceToken): Promise<IssuedServiceToken> {
    const { name, expiresAt } = fields;
    return this.projects.change(caller, projectId, async (tx, project) => {
      const rights = await rightsOf(tx, caller, project, fields);
      const { row, token } = await issueCredential(tx, { kind: 'service_token', name, expiresAt, ...rights });
      return { result: { ...toServiceToken(row), token }, audit: { target: row.id, after: fields } };
    });
  }

  async revoke(caller: Caller, projectId: string, id: string): Promise<void> {
    await this.projects.change(caller, projectId, async (tx) => {
      const row = await tx.credential.findFirst({ where: { id, projectId, revokedAt: null } });
      if (row === null) throw Problem.notFound(`The service token ${id}`);
      await revokeCredentials(tx, { id });
      return { result: null, audit: { target: id, before: toServiceToken(row) } };
    });
  }

  async listTrusts(caller: Caller, projectId: string, query: PageQuery): Promise<Page<Trust>> {
    const { orgId } = await this.projects.open(caller, projectId);
    const rows = await this.database.queries.trust.findMany(newestFirst(query, { orgId, projectId }));
    return toPage(rows, query, ({ id }) => id, toTrust);
  }

  createTrust(caller: Caller, projectId: string, fields: NewTrust): Promise<Trust> {
    const { name, issuer, tokenLifetimeMs } = fields;
    const claims = Object.fromEntries(Object.entries(fields.claims).map(([claim, value]) => [claim, [value].flat()]));
    return this.projects.change(caller, projectId, async (tx, project) => {
      this.issuers.requireAllowed(issuer);
      const faults = faultsOf(issuer, claims);
      if (faults.length > 0) throw Problem.invalid(...faults);
      if ((await tx.trust.count({ where: { orgId: project.orgId, projectId } })) >= MAX_TRUSTS)
        throw new Problem('LIMIT_REACHED', `A project can have ${MAX_TRUSTS} trusts.`);

      const id = newId('tru');
      const rights = await rightsOf(tx, caller, project, fields);
      const data = { id, name, issuer, audience: fields.audience ?? id, claims, tokenLifetimeMs, ...rights };
      const trust = toTrust(await tx.trust.create({ data }));
      return { result: trust, audit: { target: id, after: trust } };
    });
  }

  async deleteTrust(caller: Caller, projectId: string, id: string): Promise<void> {
    await this.projects.change(caller, projectId, async (tx, { orgId }) => {
      const row = await tx.trust.findFirst({ where: { id, projectId } });
      if (row === null) throw Problem.notFound(`The trust ${id}`);
      await tx.trust.delete({ where: { id } });
      await revokeCredentials(tx, { orgId, projectId, trustId: id });
      return { result: null, audit: { target: id, before: toTrust(row) } };
    });
  }
}

async function rightsOf(
  tx: Queries,
  caller: Caller,
  project: ProjectRecord,
  { scopes, environment }: Pick<NewServiceToken, 'scopes' | 'environment'>,
): Promise<Rights> {
  return {
    orgId: project.orgId,
    projectId: project.id,
    environmentId: environment === undefined ? null : (await getEnvironment(tx, project, environment)).id,
    environment: environment ?? null,
    scopes: [...new Set(scopes)],
    createdBy: actorIdOf(caller.principal),
  };
}
