import { AccessModule } from '@berthage/access';
import { Module } from '@nestjs/common';
import { ProjectsController } from './projects.controller';
import { Projects } from './projects.service';

@Module({
  imports: [AccessModule],
  controllers: [ProjectsController],
  providers: [Projects],
  exports: [Projects, AccessModule],
})
export class ProjectsModule {}
