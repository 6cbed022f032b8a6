import type { IssuedServiceToken } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import type { PublicCall } from '../caller';
import { Exchanges } from './exchanges.service';

@Controller()
export class ExchangesController {
  constructor(private readonly exchanges: Exchanges) {}

  @Route('exchangeToken')
  exchange(@Checked() { visitor, body }: PublicCall<'exchangeToken'>): Promise<IssuedServiceToken> {
    return this.exchanges.exchange(visitor, body);
  }
}
