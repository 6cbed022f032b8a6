import type { Project } from '@berthage/contracts';
import { type ReactNode, useEffect } from 'react';
import { Route, Switch } from 'wouter';
import { useApi } from '../api/hooks';
import { lastKnown } from '../api/reading';
import { DeploymentPage } from '../deployments/deployment-page';
import { DeploymentsPage } from '../deployments/deployments-page';
import { IncidentPage } from '../incidents/incident-page';
import { IncidentsPage } from '../incidents/incidents-page';
import { MemoryPage } from '../memory/memory-page';
import { AuditPage } from '../org/audit-page';
import { RunPage } from '../runs/run-page';
import { RunsPage } from '../runs/runs-page';
import { SchedulesPage } from '../schedules/schedules-page';
import { EnvironmentsPage } from '../settings/environments-page';
import { ProjectMembersPage } from '../settings/project-members-page';
import { SecretsPage } from '../settings/secrets-page';
import { TokensPage } from '../settings/tokens-page';
import { WebhooksPage } from '../settings/webhooks-page';
import { Frame, NotFound } from '../shell/frame';
import { rememberProject } from '../shell/home';
import { Loaded } from '../ui/loaded';
import { OpenProject, useProject } from './context';
import { OverviewPage } from './overview-page';

export function ProjectArea({ org, slug }: { org: string; slug: string }): ReactNode {
  const query = useApi('listProjects', { query: { org, slug } }, { everyMs: false });
  const project: Project | undefined = lastKnown(query)?.items[0];
  if (project === undefined) {
    return (
      <Frame links={[]}>
        <Loaded query={query}>{() => <NotFound />}</Loaded>
      </Frame>
    );
  }
  return (
    <OpenProject value={project}>
      <Pages />
    </OpenProject>
  );
}

function Pages(): ReactNode {
  const { project, projectId, can } = useProject();
  useEffect(() => rememberProject(projectId), [projectId]);
  const isAdmin = can('administer');
  return (
    <Frame
      org={project.org}
      project={project.slug}
      links={[
        ['/', 'Overview'],
        ['/runs', 'Runs'],
        ['/schedules', 'Schedules'],
        ['/deployments', 'Deployments'],
        ['/memory', 'Memory'],
        ['/incidents', 'Incidents'],
        'Settings',
        ['/settings/environments', 'Environments'],
        ['/settings/secrets', 'Secrets'],
        ['/settings/members', 'Members'],
        isAdmin && ['/settings/tokens', 'Tokens'],
        isAdmin && ['/settings/webhooks', 'Webhooks'],
        isAdmin && ['/settings/audit', 'Audit log'],
      ]}
    >
      <Switch>
        <Route path="/" component={OverviewPage} />
        <Route path="/runs" component={RunsPage} />
        <Route path="/runs/:id">{({ id }) => <RunPage key={id} runId={id} />}</Route>
        <Route path="/schedules" component={SchedulesPage} />
        <Route path="/deployments" component={DeploymentsPage} />
        <Route path="/deployments/:id">{({ id }) => <DeploymentPage key={id} deploymentId={id} />}</Route>
        <Route path="/memory" component={MemoryPage} />
        <Route path="/incidents" component={IncidentsPage} />
        <Route path="/incidents/:id">{({ id }) => <IncidentPage key={id} incidentId={id} />}</Route>
        <Route path="/settings/environments" component={EnvironmentsPage} />
        <Route path="/settings/secrets" component={SecretsPage} />
        <Route path="/settings/members" component={ProjectMembersPage} />
        <Route path="/settings/tokens" component={TokensPage} />
        <Route path="/settings/webhooks" component={WebhooksPage} />
        <Route path="/settings/audit">
          <AuditPage list="listProjectAuditEntries" within={{ projectId }} />
        </Route>
        <Route component={NotFound} />
      </Switch>
    </Frame>
  );
}
