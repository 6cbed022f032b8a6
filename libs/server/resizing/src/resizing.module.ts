import { DeploymentsModule } from '@berthage/deployments';
import { Module } from '@nestjs/common';
import { ResizingController } from './resizing.controller';
import { Resizing } from './resizing.service';

@Module({ imports: [DeploymentsModule], controllers: [ResizingController], providers: [Resizing] })
export class ResizingModule {}
