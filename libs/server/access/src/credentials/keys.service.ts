import type { NewPersonalKey, Page, PageQuery, PersonalKey, ResponseOf } from '@berthage/contracts';
import { Database, Problem } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Access, INSTALLATION } from '../access.service';
import type { Caller } from '../caller';
import type { Person } from '../principal';
import {
  findPersonalKey,
  issueCredential,
  listPersonalKeys,
  revokeCredential,
  toPersonalKey,
} from './credentials.store';

@Injectable()
export class Keys {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
  ) {}

  list({ principal }: Caller<Person>, query: PageQuery): Promise<Page<PersonalKey>> {
    return listPersonalKeys(this.database.queries, principal.user.id, query);
  }

  create(caller: Caller<Person>, { name, role, org, expiresAt }: NewPersonalKey): Promise<ResponseOf<'createKey'>> {
    return this.access.change(caller, INSTALLATION, async (tx) => {
      const { user, grants } = await this.access.refreshed(caller, tx);
      const orgId = grants.find(({ orgSlug }) => orgSlug === org)?.orgId;
      if (org !== undefined && orgId === undefined) throw Problem.notFound(`The organization ${org}`);
      const owner = { userId: user.id, createdBy: user.id };
      const { row, token } = await issueCredential(tx, {
        kind: 'personal_key',
        name,
        maxRole: role,
        orgId,
        expiresAt,
        ...owner,
      });
      return {
        result: { ...toPersonalKey(row, org), token },
        audit: { target: row.id, after: { name, role, org, expiresAt } },
      };
    });
  }

  async revoke(caller: Caller<Person>, id: string): Promise<void> {
    await this.access.change(caller, INSTALLATION, async (tx) => {
      const key = await findPersonalKey(tx, caller.principal.user.id, id);
      if (key === null) throw Problem.notFound(`The key ${id}`);
      await revokeCredential(tx, id);
      return { result: null, audit: { target: id, before: { name: key.name } } };
    });
  }
}
