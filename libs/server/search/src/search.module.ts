import { AccessModule } from '@berthage/access';
import { Module } from '@nestjs/common';
import { SearchController } from './search.controller';
import { Search } from './search.service';

@Module({ imports: [AccessModule], controllers: [SearchController], providers: [Search] })
export class SearchModule {}
