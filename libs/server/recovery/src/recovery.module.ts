import { RunsModule } from '@berthage/runs';
import { Module } from '@nestjs/common';
import { IncidentsController } from './incidents.controller';
import { Incidents } from './incidents.service';
import { Leaks } from './leaks.service';

@Module({ imports: [RunsModule], controllers: [IncidentsController], providers: [Incidents, Leaks], exports: [Leaks] })
export class RecoveryModule {}
