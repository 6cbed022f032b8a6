import { AccessModule } from '@berthage/access';
import { Module } from '@nestjs/common';
import { CatalogueController } from './catalogue.controller';
import { CatalogueService } from './catalogue.service';

@Module({ imports: [AccessModule], controllers: [CatalogueController], providers: [CatalogueService] })
export class CatalogueModule {}
