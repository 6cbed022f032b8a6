import type { Invitation, NewInvitation, Page, PageQuery, ResponseOf } from '@berthage/contracts';
import { Database, Problem, type Queries, type Rows } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Access, type Changed, INSTALLATION } from '../access.service';
import type { Caller } from '../caller';
import type { Person } from '../principal';
import { hashToken, newToken } from '../tokens';
import { isEmailTaken } from '../users.store';
import {
  acceptInvitation,
  countInvitations,
  deleteEarlierInvitation,
  deleteInvitation,
  getOpenInvitation,
  findInvitationById,
  insertInvitation,
  listOpenInvitations,
  toInvitation,
} from './invitations.store';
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
  ) {}

  async list(caller: Caller, slug: string, query: PageQuery): Promise<Page<Invitation>> {
    const { org } = await this.orgs.open(caller, slug);
    return listOpenInvitations(this.database.queries, org.id, query);
  }

  /** The caller holds the organization's lock, and has checked the role and the project. */
  async issue(
    tx: Queries,
    caller: Caller<Person>,
    { id: orgId, slug }: Rows.Organization,
    fields: NewInvitation,
  ): Promise<Changed<ResponseOf<'createInvitation'>>> {
    await deleteEarlierInvitation(tx, orgId, fields);
    if ((await countInvitations(tx, orgId)) >= MAX_OPEN)
      throw new Problem('LIMIT_REACHED', `${slug} is at the limit of ${MAX_OPEN} open invitations.`);

    const token = newToken('lnk');
    const invitation = await insertInvitation(tx, {
      ...fields,
      orgId,
      tokenHash: hashToken(token),
      createdBy: caller.principal.user.id,
      expiresAt: new Date(Date.now() + LIFE_MS),
    });
    const { email, role, projectId } = fields;
    return {
      result: { ...invitation, url: `${caller.origin}/invitation#${token}` },
      audit: { target: invitation.id, projectId, after: { email, role } },
    };
  }

  async revoke(caller: Caller, slug: string, id: string): Promise<void> {
    await this.orgs.change(caller, slug, async (tx, org) => {
      const row = await findInvitationById(tx, org.id, id);
      if (row === null) throw Problem.notFound(`The invitation ${id}`);
      await deleteInvitation(tx, id);
      return { result: null, audit: { target: id, before: { email: row.email, role: row.role } } };
    });
  }

  async read(token: string): Promise<ResponseOf<'readInvitation'>> {
    const db = this.database.queries;
    const row = await getOpenInvitation(db, token);
    return { ...toInvitation(row), hasAccount: await isEmailTaken(db, row.email) };
  }

  accept(caller: Caller<Person>, token: string): Promise<Invitation> {
    return this.access.change(caller, INSTALLATION, (tx) => acceptInvitation(tx, token, caller.principal.user));
  }
}
