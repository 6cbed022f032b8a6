import { AccessModule } from '@berthage/access';
import { Module } from '@nestjs/common';
import { ProjectAccessController } from './access/project-access.controller';
import { ProjectMembers } from './access/project-members.service';
import { ServiceTokens } from './access/service-tokens.service';
import { AuditLogController } from './audit-log/audit-log.controller';
import { ProjectsController } from './projects.controller';
import { Projects } from './projects.service';
import { SecretKeysController } from './secrets/secret-keys.controller';
import { SecretsModule } from './secrets/secrets.module';

@Module({
  imports: [AccessModule, SecretsModule],
  controllers: [AuditLogController, ProjectAccessController, ProjectsController, SecretKeysController],
  providers: [ProjectMembers, Projects, ServiceTokens],
  exports: [Projects, AccessModule, SecretsModule],
})
export class ProjectsModule {}
