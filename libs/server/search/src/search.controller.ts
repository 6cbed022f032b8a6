import type { Call } from '@berthage/access';
import type { Matches } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { Search } from './search.service';

@Controller()
export class SearchController {
  constructor(private readonly search: Search) {}

  @Route('search')
  find(@Checked() { caller, query }: Call<'search'>): Promise<Matches> {
    return this.search.find(caller, query);
  }
}
