import type { ReactNode } from 'react';
import { Route, Switch } from 'wouter';
import { AuditPage } from '../org/audit-page';
import { Frame, NotFound } from '../shell/frame';
import { useMe } from '../shell/session';
import { CataloguePage } from './catalogue-page';
import { PlansPage } from './plans-page';
import { OrgsPage, UsersPage } from './tenant-pages';

const LINKS = [
  'Operator',
  ['/', 'Sizes'],
  ['/plans', 'Plans'],
  ['/orgs', 'Organizations'],
  ['/users', 'Users'],
  ['/audit', 'Audit log'],
] as const;

export function OperatorArea(): ReactNode {
  if (!useMe().user.operator) {
    return (
      <Frame links={[]}>
        <NotFound />
      </Frame>
    );
  }
  return (
    <Frame links={LINKS}>
      <Switch>
        <Route path="/" component={CataloguePage} />
        <Route path="/plans" component={PlansPage} />
        <Route path="/orgs" component={OrgsPage} />
        <Route path="/users" component={UsersPage} />
        <Route path="/audit">
          <AuditPage list="listAllAuditEntries" within={{}} />
        </Route>
        <Route component={NotFound} />
      </Switch>
    </Frame>
  );
}
