import {
  actorIdOf,
  type Caller,
  conditionErrors,
  countTrusts,
  deleteTrust,
  findServiceToken,
  findTrust,
  insertTrust,
  issueCredential,
  Issuers,
  listServiceTokens,
  listTrusts,
  revokeCredential,
  toServiceToken,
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
import { Database, newId, Problem, type Queries, type Rows } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { getEnvironment } from '../environments.store';
import { Projects } from '../projects.service';
import type { ProjectRecord } from '../projects.store';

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
    return listServiceTokens(this.database.queries, { orgId, projectId }, query);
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
      const before = await findServiceToken(tx, projectId, id);
      if (before === null) throw Problem.notFound(`The service token ${id}`);
      await revokeCredential(tx, id);
      return { result: null, audit: { target: id, before } };
    });
  }

  async listTrusts(caller: Caller, projectId: string, query: PageQuery): Promise<Page<Trust>> {
    const { orgId } = await this.projects.open(caller, projectId);
    return listTrusts(this.database.queries, { orgId, projectId }, query);
  }

  createTrust(caller: Caller, projectId: string, fields: NewTrust): Promise<Trust> {
    const { name, issuer, tokenLifetimeMs } = fields;
    const claims = Object.fromEntries(Object.entries(fields.claims).map(([claim, value]) => [claim, [value].flat()]));
    return this.projects.change(caller, projectId, async (tx, project) => {
      this.issuers.requireAllowed(issuer);
      const errors = conditionErrors(issuer, claims);
      if (errors.length > 0) throw Problem.invalid(...errors);
      if ((await countTrusts(tx, { orgId: project.orgId, projectId })) >= MAX_TRUSTS)
        throw new Problem('LIMIT_REACHED', `A project can have ${MAX_TRUSTS} trusts.`);

      const id = newId('tru');
      const rights = await rightsOf(tx, caller, project, fields);
      const data = { id, name, issuer, audience: fields.audience ?? id, claims, tokenLifetimeMs, ...rights };
      const trust = await insertTrust(tx, data);
      return { result: trust, audit: { target: id, after: trust } };
    });
  }

  async deleteTrust(caller: Caller, projectId: string, id: string): Promise<void> {
    await this.projects.change(caller, projectId, async (tx, { orgId }) => {
      const before = await findTrust(tx, projectId, id);
      if (before === null) throw Problem.notFound(`The trust ${id}`);
      await deleteTrust(tx, { orgId, projectId }, id);
      return { result: null, audit: { target: id, before } };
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
