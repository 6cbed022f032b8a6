import type { ReactNode } from 'react';
import { Route, Switch } from 'wouter';
import { holds } from '../api/rights';
import { Frame, NotFound } from '../shell/frame';
import { useMe } from '../shell/session';
import { AuditPage } from './audit-page';
import { MembersPage } from './members-page';
import { ProjectsPage } from './projects-page';

export function OrgArea({ org }: { org: string }): ReactNode {
  const me = useMe();
  return (
    <Frame
      org={org}
      links={[
        ['/', 'Projects'],
        holds(me, 'list_members', org) && ['/members', 'Members'],
        holds(me, 'administer', org) && ['/audit', 'Audit log'],
      ]}
    >
      <Switch>
        <Route path="/">
          <ProjectsPage org={org} />
        </Route>
        <Route path="/members">
          <MembersPage org={org} />
        </Route>
        <Route path="/audit">
          <AuditPage list="listAuditEntries" within={{ org }} />
        </Route>
        <Route component={NotFound} />
      </Switch>
    </Frame>
  );
}
