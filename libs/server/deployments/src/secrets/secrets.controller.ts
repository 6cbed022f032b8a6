import type { Call } from '@berthage/access';
import type { Page, Secret, SecretChange, SecretImport } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { SecretChanges } from './secret-changes.service';

@Controller()
export class SecretsController {
  constructor(private readonly secrets: SecretChanges) {}

  @Route('listProjectSecrets')
  listInProject(@Checked() { caller, params, query }: Call<'listProjectSecrets'>): Promise<Page<Secret>> {
    return this.secrets.list(caller, params, query);
  }

  @Route('importProjectSecrets')
  importInProject(@Checked() { caller, params, query, body }: Call<'importProjectSecrets'>): Promise<SecretImport> {
    return this.secrets.import(caller, params, body.secrets, query.restart);
  }

  @Route('setProjectSecret')
  setInProject(@Checked() { caller, params, query, body }: Call<'setProjectSecret'>): Promise<SecretChange> {
    return this.secrets.set(caller, params, body.value, query.restart);
  }

  @Route('deleteProjectSecret')
  deleteInProject(@Checked() { caller, params, query }: Call<'deleteProjectSecret'>): Promise<SecretChange> {
    return this.secrets.set(caller, params, null, query.restart);
  }

  @Route('listEnvironmentSecrets')
  list(@Checked() { caller, params, query }: Call<'listEnvironmentSecrets'>): Promise<Page<Secret>> {
    return this.secrets.list(caller, params, query);
  }

  @Route('importEnvironmentSecrets')
  import(@Checked() { caller, params, query, body }: Call<'importEnvironmentSecrets'>): Promise<SecretImport> {
    return this.secrets.import(caller, params, body.secrets, query.restart);
  }

  @Route('setEnvironmentSecret')
  set(@Checked() { caller, params, query, body }: Call<'setEnvironmentSecret'>): Promise<SecretChange> {
    return this.secrets.set(caller, params, body.value, query.restart);
  }

  @Route('deleteEnvironmentSecret')
  delete(@Checked() { caller, params, query }: Call<'deleteEnvironmentSecret'>): Promise<SecretChange> {
    return this.secrets.set(caller, params, null, query.restart);
  }
}
