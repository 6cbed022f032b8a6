import { ProjectsModule } from '@berthage/projects';
import { Module } from '@nestjs/common';
import { Artifacts } from './artifacts/artifacts.service';
import { Changes } from './changes.service';
import { EnvironmentsController } from './environments.controller';
import { Environments } from './environments.service';
import { QuotasController } from './quota/quotas.controller';
import { Quotas } from './quota/quotas.service';
import { ReleasesController } from './releases.controller';
import { Releases } from './releases.service';

@Module({
  imports: [ProjectsModule],
  controllers: [EnvironmentsController, QuotasController, ReleasesController],
  providers: [Artifacts, Changes, Environments, Quotas, Releases],
  exports: [Changes, Environments, ProjectsModule],
})
export class DeploymentsModule {}
