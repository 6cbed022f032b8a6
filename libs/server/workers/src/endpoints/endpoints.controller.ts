import type { Call } from '@berthage/access';
import type { ServerlessEndpoint } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { Endpoints } from './endpoints.service';

@Controller()
export class EndpointsController {
  constructor(private readonly endpoints: Endpoints) {}

  @Route('getEndpoint')
  get(@Checked() { caller, params }: Call<'getEndpoint'>): Promise<ServerlessEndpoint> {
    return this.endpoints.get(caller, params);
  }

  @Route('setEndpoint')
  set(@Checked() { caller, params, body }: Call<'setEndpoint'>): Promise<ServerlessEndpoint> {
    return this.endpoints.set(caller, params, body);
  }

  @Route('clearEndpoint')
  clear(@Checked() { caller, params }: Call<'clearEndpoint'>): Promise<void> {
    return this.endpoints.clear(caller, params);
  }
}
