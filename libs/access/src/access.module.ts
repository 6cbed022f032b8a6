import { Module } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { AccessController } from './access.controller';
import { AccessGuard } from './access.guard';
import { Access } from './access.service';
import { Orgs } from './orgs.service';

@Module({
  controllers: [AccessController],
  providers: [Access, Orgs, { provide: APP_GUARD, useClass: AccessGuard }],
  exports: [Access, Orgs],
})
export class AccessModule {}
