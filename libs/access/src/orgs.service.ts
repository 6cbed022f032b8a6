import type { AuditEntry, Org, Page, PageQuery } from '@berthage/contracts';
import { Database, newestFirst, Problem, type Rows, toPage } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Access, INSTALLATION, type NamedScope } from './access.service';
import { insertOrg } from './access.store';
import type { Caller } from './caller';

@Injectable()
export class Orgs {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
  ) {}

  /** The organization and its scope, if the caller may do its operation there. */
  async open(caller: Caller, slug: string): Promise<{ org: Rows.Organization; scope: NamedScope }> {
    const name = `The organization ${slug}`;
    const org = await this.database.queries.organization.findUnique({ where: { slug } });
    if (org === null) throw Problem.notFound(name);
    const scope = { name, orgId: org.id };
    await this.access.require(caller, scope);
    return { org, scope };
  }

  async list(caller: Caller, query: PageQuery): Promise<Page<Org>> {
    const { user } = caller.principal;
    const where = user.operator ? {} : { roles: { some: { userId: user.id } } };
    return toPage(
      await this.database.queries.organization.findMany(newestFirst(query, where)),
      query,
      ({ id }) => id,
      toOrg,
    );
  }

  create(caller: Caller, slug: string): Promise<Org> {
    return this.access.change(caller, INSTALLATION, async (tx) => {
      const org = await insertOrg(tx, slug, caller.principal.user.id);
      if (org === undefined) throw new Problem('ALREADY_EXISTS', `There is already an organization ${slug}.`);
      return { result: toOrg(org), audit: { target: org.id, orgId: org.id, after: { slug } } };
    });
  }

  async moveToPlan(caller: Caller, slug: string, plan: string): Promise<Org> {
    const { org, scope } = await this.open(caller, slug);
    return this.access.change(caller, scope, async (tx) => {
      if ((await tx.plan.count({ where: { name: plan } })) === 0)
        throw Problem.invalid({ field: 'plan', message: `there is no plan ${plan}` });
      const moved = await tx.organization.update({ where: { id: org.id }, data: { planName: plan } });
      return { result: toOrg(moved), audit: { target: org.id, before: { plan: org.planName }, after: { plan } } };
    });
  }

  async auditLog(caller: Caller, slug: string, query: PageQuery): Promise<Page<AuditEntry>> {
    const { org } = await this.open(caller, slug);
    const rows = await this.database.queries.auditEntry.findMany({
      ...newestFirst(query, { orgId: org.id }),
      omit: { orgId: true },
    });
    return toPage(
      rows,
      query,
      ({ id }) => id,
      (row) => ({ ...row, createdAt: row.createdAt.toISOString() }),
    );
  }
}

export function toOrg({ id, slug, planName, createdAt }: Rows.Organization): Org {
  return { id, slug, plan: planName, createdAt: createdAt.toISOString() };
}
