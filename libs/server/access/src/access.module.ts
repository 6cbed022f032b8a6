import { Module } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { AccessGuard } from './access.guard';
import { Access } from './access.service';
import { ExchangesController } from './ci/exchanges.controller';
import { Exchanges } from './ci/exchanges.service';
import { Issuers } from './ci/issuers';
import { AccountController } from './credentials/account.controller';
import { Account } from './credentials/account.service';
import { Keys } from './credentials/keys.service';
import { OperatorsController } from './operators/operators.controller';
import { Operators } from './operators/operators.service';
import { Invitations } from './orgs/invitations.service';
import { MembersController } from './orgs/members.controller';
import { Members } from './orgs/members.service';
import { OrgsController } from './orgs/orgs.controller';
import { Orgs } from './orgs/orgs.service';
import { RateLimits } from './rate-limits';
import { DeviceLoginsController } from './sign-in/device-logins.controller';
import { DeviceLogins } from './sign-in/device-logins.service';
import { OidcProvider } from './sign-in/oidc-provider';
import { OidcSignIns } from './sign-in/oidc-sign-ins.service';
import { OidcController } from './sign-in/oidc.controller';
import { SignInController } from './sign-in/sign-in.controller';
import { SignIns } from './sign-in/sign-ins.service';

@Module({
  controllers: [
    AccountController,
    DeviceLoginsController,
    ExchangesController,
    MembersController,
    OidcController,
    OperatorsController,
    OrgsController,
    SignInController,
  ],
  providers: [
    { provide: APP_GUARD, useClass: AccessGuard },
    Access,
    Account,
    DeviceLogins,
    Exchanges,
    Invitations,
    Issuers,
    Keys,
    Members,
    OidcProvider,
    OidcSignIns,
    Operators,
    Orgs,
    RateLimits,
    SignIns,
  ],
  exports: [Access, Invitations, Issuers, Members, Orgs],
})
export class AccessModule {}
