import type { DeviceLogin, ResponseOf, StartedDeviceLogin } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import type { PersonalCall, PublicCall } from '../caller';
import { DeviceLogins } from './device-logins.service';

@Controller()
export class DeviceLoginsController {
  constructor(private readonly logins: DeviceLogins) {}

  @Route('startDeviceLogin')
  start(@Checked() { visitor, body }: PublicCall<'startDeviceLogin'>): Promise<StartedDeviceLogin> {
    return this.logins.start(visitor, body.keyName);
  }

  @Route('collectDeviceLogin')
  collect(@Checked() { visitor, body }: PublicCall<'collectDeviceLogin'>): Promise<ResponseOf<'collectDeviceLogin'>> {
    return this.logins.collect(visitor, body.deviceCode);
  }

  @Route('getDeviceLogin')
  get(@Checked() { caller, params }: PersonalCall<'getDeviceLogin'>): Promise<DeviceLogin> {
    return this.logins.get(caller, params.userCode);
  }

  @Route('approveDeviceLogin')
  approve(@Checked() { caller, params }: PersonalCall<'approveDeviceLogin'>): Promise<DeviceLogin> {
    return this.logins.decide(caller, params.userCode, 'approved');
  }

  @Route('denyDeviceLogin')
  deny(@Checked() { caller, params }: PersonalCall<'denyDeviceLogin'>): Promise<DeviceLogin> {
    return this.logins.decide(caller, params.userCode, 'denied');
  }
}
