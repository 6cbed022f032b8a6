import { ProjectsModule } from '@berthage/projects';
import { Module } from '@nestjs/common';
import { OffboardingController } from './offboarding.controller';
import { Offboarding } from './offboarding.service';

@Module({ imports: [ProjectsModule], controllers: [OffboardingController], providers: [Offboarding] })
export class OffboardingModule {}
