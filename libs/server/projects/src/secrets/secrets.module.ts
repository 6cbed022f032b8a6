import { Module } from '@nestjs/common';
import { Keyring } from './keyring';
import { Secrets } from './secrets.service';
import { Vault } from './vault';

@Module({ providers: [Keyring, Secrets, Vault], exports: [Keyring, Secrets, Vault] })
export class SecretsModule {}
