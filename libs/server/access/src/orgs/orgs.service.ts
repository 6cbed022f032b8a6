import type { BodyOf, Org, Page, PageQuery } from '@berthage/contracts';
import { Database, Problem, type Queries, type Rows } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Access, type Changed, INSTALLATION, type NamedScope } from '../access.service';
import type { Caller } from '../caller';
import { requireAsExpected } from '../precondition';
import { actorIdOf } from '../principal';
import { findOrgBySlug, insertOrg, listOrgs, lockOrg, toOrg, updateOrg } from './orgs.store';

@Injectable()
export class Orgs {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
  ) {}

  /** The organization and its scope, if the caller may do its operation there. */
  async open(caller: Caller, slug: string): Promise<{ org: Rows.Organization; scope: NamedScope }> {
    const name = `The organization ${slug}`;
    const org = await findOrgBySlug(this.database.queries, slug);
    if (org === null) throw Problem.notFound(name);
    const scope = { name, orgId: org.id };
    await this.access.require(caller, scope);
    return { org, scope };
  }

  /** `Access.change`, under the organization's lock. */
  async change<Result>(
    caller: Caller,
    slug: string,
    work: (tx: Queries, org: Rows.Organization) => Promise<Changed<Result>>,
  ): Promise<Result> {
    const { org, scope } = await this.open(caller, slug);
    return this.access.change(caller, scope, async (tx) => {
      const locked = await lockOrg(tx, org.id);
      await this.access.confirm(tx, caller, scope);
      return work(tx, locked);
    });
  }

  async list(caller: Caller, query: PageQuery): Promise<Page<Org>> {
    const principal = await this.access.refreshed(caller);
    const own = principal.token ? [principal.token.orgId] : principal.grants.map(({ orgId }) => orgId);
    return listOrgs(this.database.queries, principal.user?.operator ? 'all' : own, query);
  }

  create(caller: Caller, slug: string): Promise<Org> {
    return this.access.change(caller, INSTALLATION, async (tx) => {
      const org = await insertOrg(tx, slug, actorIdOf(caller.principal));
      if (org === undefined) throw new Problem('ALREADY_EXISTS', `There is already an organization ${slug}.`);
      return { result: toOrg(org), audit: { target: org.id, orgId: org.id, after: { slug } } };
    });
  }

  /** The fleet's sweep drains the workers of a suspended organization, and starts them again when it is resumed. */
  update(caller: Caller, slug: string, { plan, suspended }: BodyOf<'updateOrg'>): Promise<Org> {
    return this.change(caller, slug, async (tx, org) => {
      requireAsExpected(caller, `the organization ${slug}`, toOrg(org));
      const isSuspended = suspended ?? org.suspendedAt !== null;
      const suspendedAt = isSuspended ? (org.suspendedAt ?? new Date()) : null;
      const updated = await updateOrg(tx, org.id, { plan, suspendedAt });
      const [before, after] = [org, updated].map(toOrg).map(({ plan, suspended }) => ({ plan, suspended }));
      return { result: toOrg(updated), audit: { target: org.id, before, after } };
    });
  }
}
