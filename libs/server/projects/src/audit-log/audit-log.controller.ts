import { Access, type Call, INSTALLATION, Orgs } from '@berthage/access';
import type { AuditEntry, Page } from '@berthage/contracts';
import { Checked, Database, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { Projects } from '../projects.service';
import { searchAuditLog } from './audit-log.store';

/** The module `access` writes the log. It is read here, where projects can be given their names. */
@Controller()
export class AuditLogController {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
    private readonly orgs: Orgs,
    private readonly projects: Projects,
  ) {}

  @Route('listAllAuditEntries')
  async ofInstallation(@Checked() { caller, query }: Call<'listAllAuditEntries'>): Promise<Page<AuditEntry>> {
    await this.access.require(caller, INSTALLATION);
    return searchAuditLog(this.database.queries, {}, query);
  }

  @Route('listAuditEntries')
  async ofOrg(@Checked() { caller, params, query }: Call<'listAuditEntries'>): Promise<Page<AuditEntry>> {
    const { org } = await this.orgs.open(caller, params.org);
    return searchAuditLog(this.database.queries, { orgId: org.id }, query);
  }

  @Route('listProjectAuditEntries')
  async ofProject(@Checked() { caller, params, query }: Call<'listProjectAuditEntries'>): Promise<Page<AuditEntry>> {
    const { orgId } = await this.projects.open(caller, params.projectId);
    return searchAuditLog(this.database.queries, { orgId, projectId: params.projectId }, query);
  }
}
