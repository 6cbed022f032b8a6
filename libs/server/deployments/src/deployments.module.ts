import { ProjectsModule } from '@berthage/projects';
import { Module } from '@nestjs/common';
import { Artifacts } from './artifacts/artifacts.service';
import { Changes } from './changes.service';
import { EnvironmentsController } from './environments.controller';
import { Environments } from './environments.service';
import { ProjectStates } from './project-states.service';
import { QuotasController } from './quota/quotas.controller';
import { Quotas } from './quota/quotas.service';
import { ReleasesController } from './releases.controller';
import { Releases } from './releases.service';
import { SecretChanges } from './secrets/secret-changes.service';
import { SecretsController } from './secrets/secrets.controller';

@Module({
  imports: [ProjectsModule],
  controllers: [EnvironmentsController, QuotasController, ReleasesController, SecretsController],
  providers: [Artifacts, Changes, Environments, ProjectStates, Quotas, Releases, SecretChanges],
  exports: [Changes, Environments, ProjectStates, ProjectsModule],
})
export class DeploymentsModule {}
