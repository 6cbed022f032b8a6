import { RunsModule } from '@berthage/runs';
import { Module } from '@nestjs/common';
import { FixRetries } from './fix/fix-retries.service';
import { IncidentsController } from './incidents.controller';
import { Incidents } from './incidents.service';
import { Leaks } from './leaks.service';

@Module({
  imports: [RunsModule],
  controllers: [IncidentsController],
  providers: [FixRetries, Incidents, Leaks],
  exports: [FixRetries, Incidents, Leaks],
})
export class RecoveryModule {}
