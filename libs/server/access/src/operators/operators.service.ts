import {
  type InstallationWarnings,
  type Link,
  type Page,
  type PageQuery,
  type User,
  warnOfConfinement,
} from '@berthage/contracts';
import { Database, JobPulse, Problem } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Access, INSTALLATION } from '../access.service';
import type { Caller } from '../caller';
import { countOrgs } from '../orgs/orgs.store';
import { issueLink } from '../sign-in/links.store';
import { getUser, listUsers, toUser, type UserFilter } from '../users.store';
import { countOperators, lockOperators, saveIsOperator } from './operators.store';

@Injectable()
export class Operators {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
    private readonly pulse: JobPulse,
  ) {}

  async listUsers(caller: Caller, query: PageQuery, filter: UserFilter): Promise<Page<User>> {
    await this.access.require(caller, INSTALLATION);
    return listUsers(this.database.queries, filter, query);
  }

  setOperator(caller: Caller, userId: string, operator: boolean): Promise<User> {
    return this.access.change(caller, INSTALLATION, async (tx) => {
      // Two operators who remove each other must not both succeed.
      await lockOperators(tx);
      const before = toUser(await getUser(tx, userId));
      const after = toUser(await saveIsOperator(tx, userId, operator));
      if ((await countOperators(tx)) === 0)
        throw new Problem('INVALID_STATE', 'The installation needs an operator. Make someone else one first.');
      return { result: after, audit: { target: userId, before, after } };
    });
  }

  createPasswordReset(caller: Caller, userId: string): Promise<Link> {
    return this.access.change(caller, INSTALLATION, async (tx) => {
      const { email } = await getUser(tx, userId);
      if (email === null) throw new Problem('INVALID_STATE', `${userId} has no email to sign in with.`);
      return {
        result: await issueLink(tx, userId, 'password_reset', caller.origin),
        audit: { target: userId, after: { email } },
      };
    });
  }

  async warnings(caller: Caller): Promise<InstallationWarnings> {
    await this.access.require(caller, INSTALLATION);
    return { items: warnOfConfinement(await this.pulse.confinementGap(), await countOrgs(this.database.queries)) };
  }
}
