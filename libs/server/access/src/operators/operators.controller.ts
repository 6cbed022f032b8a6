import type { InstallationWarnings, Link, Page, User } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import type { Call } from '../caller';
import { Operators } from './operators.service';

@Controller()
export class OperatorsController {
  constructor(private readonly operators: Operators) {}

  @Route('listUsers')
  listUsers(@Checked() { caller, query }: Call<'listUsers'>): Promise<Page<User>> {
    return this.operators.listUsers(caller, query, { email: query.email });
  }

  @Route('createPasswordReset')
  reset(@Checked() { caller, params }: Call<'createPasswordReset'>): Promise<Link> {
    return this.operators.createPasswordReset(caller, params.userId);
  }

  @Route('listOperators')
  list(@Checked() { caller, query }: Call<'listOperators'>): Promise<Page<User>> {
    return this.operators.listUsers(caller, query, { operator: true });
  }

  @Route('addOperator')
  add(@Checked() { caller, body }: Call<'addOperator'>): Promise<User> {
    return this.operators.setOperator(caller, body.userId, true);
  }

  @Route('removeOperator')
  async remove(@Checked() { caller, params }: Call<'removeOperator'>): Promise<void> {
    await this.operators.setOperator(caller, params.userId, false);
  }

  @Route('listWarnings')
  warnings(@Checked() { caller }: Call<'listWarnings'>): Promise<InstallationWarnings> {
    return this.operators.warnings(caller);
  }
}
