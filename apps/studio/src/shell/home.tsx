import type { ReactNode } from 'react';
import { Redirect } from 'wouter';
import { useApi } from '../api/hooks';
import { holds } from '../api/rights';
import { Empty, Loaded } from '../ui/loaded';
import { Page } from '../ui/page';
import { useMe } from './session';

const LAST_PROJECT = 'berthage.project';

export function rememberProject(id: string): void {
  localStorage.setItem(LAST_PROJECT, id);
}

/** Leads to the project that was last open, or else to the best place there is. */
export function Home(): ReactNode {
  const me = useMe();
  return (
    <Page title="Welcome">
      <Loaded query={useApi('listProjects', { query: { limit: 1000 } })}>
        {({ items }) => {
          const mine = items.filter(({ org, id }) => holds(me, 'read', org, id));
          const project = mine.find(({ id }) => id === localStorage.getItem(LAST_PROJECT)) ?? mine[0];
          const [role] = me.roles;
          if (project) return <Redirect to={`/projects/${project.org}/${project.slug}`} replace />;
          if (role) return <Redirect to={`/orgs/${role.org}`} replace />;
          if (me.user.operator) return <Redirect to="/operator" replace />;
          return <Empty>You are in no organization. Ask one of its admins for an invitation.</Empty>;
        }}
      </Loaded>
    </Page>
  );
}
