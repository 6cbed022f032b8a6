import type { Invitation, NewInvitation, Page, PageQuery, ResponseOf } from '@berthage/contracts';
import { Database, newestFirst, newId, Problem, toPage } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Access, INSTALLATION } from '../access.service';
import type { Caller } from '../caller';
import type { Person } from '../principal';
import { hashToken, newToken } from '../tokens';
import { findInvitation, join, toInvitation } from './invitations.store';
import { Members } from './members.service';
import { Orgs } from './orgs.service';

const LIFE_MS = 7 * 86_400_000;
const MAX_OPEN = 500;

/** Berthage sends no mail: the admin hands the link over, and holding it is what lets someone in. */
@Injectable()
export class Invitations {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
    private readonly orgs: Orgs,
    private readonly members: Members,
  ) {}

  async list(caller: Caller, slug: string, query: PageQuery): Promise<Page<Invitation>> {
    const { org } = await this.orgs.open(caller, slug);
    const rows = await this.database.queries.invitation.findMany({
      ...newestFirst(query, { orgId: org.id, expiresAt: { gt: new Date() } }),
      include: { org: true },
    });
    return toPage(rows, query, ({ id }) => id, toInvitation);
  }

  create(caller: Caller<Person>, slug: string, fields: NewInvitation): Promise<ResponseOf<'createInvitation'>> {
    const { email, role, projectId } = fields;
    return this.orgs.change(caller, slug, async (tx, { id: orgId }) => {
      await this.members.requireRightTo(tx, caller, orgId, [role]);
      if (projectId !== undefined) {
        if (role === 'owner') throw Problem.invalid({ field: 'role', message: 'a project has no owner' });
        if ((await tx.project.count({ where: { id: projectId, orgId, deletedAt: null } })) === 0)
          throw Problem.notFound(`The project ${projectId}`);
      }
      await tx.invitation.deleteMany({ where: { orgId, email, projectId: projectId ?? null } });
      if ((await tx.invitation.count({ where: { orgId } })) >= MAX_OPEN)
        throw new Problem('LIMIT_REACHED', `${slug} is at the limit of ${MAX_OPEN} open invitations.`);

      const token = newToken('lnk');
      const made = { createdBy: caller.principal.user.id, expiresAt: new Date(Date.now() + LIFE_MS) };
      const row = await tx.invitation.create({
        data: { id: newId('inv'), orgId, tokenHash: hashToken(token), ...fields, ...made },
        include: { org: true },
      });
      return {
        result: { ...toInvitation(row), url: `${caller.origin}/invitation#${token}` },
        audit: { target: row.id, projectId, after: { email, role } },
      };
    });
  }

  async revoke(caller: Caller, slug: string, id: string): Promise<void> {
    await this.orgs.change(caller, slug, async (tx, org) => {
      const row = await tx.invitation.findFirst({ where: { id, orgId: org.id } });
      if (row === null) throw Problem.notFound(`The invitation ${id}`);
      await tx.invitation.deleteMany({ where: { id } });
      return { result: null, audit: { target: id, before: { email: row.email, role: row.role } } };
    });
  }

  async read(token: string): Promise<ResponseOf<'readInvitation'>> {
    const db = this.database.queries;
    const row = await findInvitation(db, token);
    return { ...toInvitation(row), hasAccount: (await db.user.count({ where: { email: row.email } })) > 0 };
  }

  accept(caller: Caller<Person>, token: string): Promise<Invitation> {
    return this.access.change(caller, INSTALLATION, (tx) => join(tx, token, caller.principal.user));
  }
}
