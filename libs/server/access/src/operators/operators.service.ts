import type { AuditEntry, AuditFilter, Link, Page, PageQuery, User } from '@berthage/contracts';
import { Database, newestFirst, Problem, toPage } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Access, INSTALLATION } from '../access.service';
import { searchAuditLog } from '../audit/audit.store';
import type { Caller } from '../caller';
import { getUser, issueLink, toUser } from '../users.store';

@Injectable()
export class Operators {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
  ) {}

  async listUsers(caller: Caller, query: PageQuery, where: { email?: string; operator?: true }): Promise<Page<User>> {
    await this.access.require(caller, INSTALLATION);
    const rows = await this.database.queries.user.findMany(newestFirst(query, where));
    return toPage(rows, query, ({ id }) => id, toUser);
  }

  setOperator(caller: Caller, userId: string, operator: boolean): Promise<User> {
    return this.access.change(caller, INSTALLATION, async (tx) => {
      // Two operators who remove each other must not both succeed.
      await tx.$executeRaw`SELECT FROM users WHERE operator ORDER BY id FOR NO KEY UPDATE`;
      const before = toUser(await getUser(tx, userId));
      const after = toUser(await tx.user.update({ where: { id: userId }, data: { operator } }));
      if ((await tx.user.count({ where: { operator: true } })) === 0)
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

  async auditLog(caller: Caller, filter: AuditFilter): Promise<Page<AuditEntry>> {
    await this.access.require(caller, INSTALLATION);
    return searchAuditLog(this.database.queries, {}, filter);
  }
}
