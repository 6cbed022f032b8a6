import type { Call } from '@berthage/access';
import type { Joined } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { Membership } from './membership.service';

/** The one route of the protocol that is called with an ordinary credential. */
@Controller()
export class JoinController {
  constructor(private readonly membership: Membership) {}

  @Route('workerJoin')
  join(@Checked() { caller, body }: Call<'workerJoin'>): Promise<Joined> {
    return this.membership.join(caller, body);
  }
}
