import type { Call, PersonalCall } from '@berthage/access';
import type { LeftBehind } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { Offboarding } from './offboarding.service';

@Controller()
export class OffboardingController {
  constructor(private readonly offboarding: Offboarding) {}

  @Route('removeMember')
  removeMember(@Checked() { caller, params }: PersonalCall<'removeMember'>): Promise<LeftBehind> {
    return this.offboarding.removeMember(caller, params.org, params.userId);
  }

  @Route('clearProjectRole')
  clearProjectRole(@Checked() { caller, params }: Call<'clearProjectRole'>): Promise<LeftBehind> {
    return this.offboarding.clearProjectRole(caller, params.projectId, params.userId);
  }
}
