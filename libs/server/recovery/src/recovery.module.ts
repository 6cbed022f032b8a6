import { RunsModule } from '@berthage/runs';
import { Module } from '@nestjs/common';
import { IncidentsController } from './incidents.controller';
import { Incidents } from './incidents.service';

@Module({ imports: [RunsModule], controllers: [IncidentsController], providers: [Incidents] })
export class RecoveryModule {}
