import { Access, type Call, INSTALLATION } from '@berthage/access';
import type { SecretKeys } from '@berthage/contracts';
import { Checked, Database, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { Vault } from './vault';

@Controller()
export class SecretKeysController {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
    private readonly vault: Vault,
  ) {}

  @Route('getSecretKeys')
  async get(@Checked() { caller }: Call<'getSecretKeys'>): Promise<SecretKeys> {
    await this.access.require(caller, INSTALLATION);
    return this.vault.describeKeys(this.database.queries);
  }

  @Route('rotateSecretKey')
  rotate(@Checked() { caller }: Call<'rotateSecretKey'>): Promise<SecretKeys> {
    return this.access.change(caller, INSTALLATION, async (tx) => {
      const before = await this.vault.describeKeys(tx);
      await this.vault.rotate(tx);
      const after = await this.vault.describeKeys(tx);
      return { result: after, audit: { target: 'secret-keys', before, after } };
    });
  }
}
