import type { Caller } from '@berthage/access';
import type { Deployment, LogPage, Page, ParamsOf, QueryOf, Worker } from '@berthage/contracts';
import { type DeploymentRow, findDeployment, listDeployments } from '@berthage/deployments';
import { Database } from '@berthage/platform';
import { getEnvironment, Projects } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { withHealth } from './deployment-health';
import { readLogs } from './logs.store';
import { listWorkers } from './worker-lists.store';

/** What users read about workers: the workers themselves, their logs, and deployments with their health. */
@Injectable()
export class Workers {
  constructor(
    private readonly database: Database,
    private readonly projects: Projects,
  ) {}

  async list(caller: Caller, params: ParamsOf<'listWorkers'>, query: QueryOf<'listWorkers'>): Promise<Page<Worker>> {
    return listWorkers(this.database.queries, await this.environmentId(caller, params), query);
  }

  async environmentLogs(
    caller: Caller,
    params: ParamsOf<'listWorkers'>,
    query: QueryOf<'listEnvironmentLogs'>,
  ): Promise<LogPage> {
    return readLogs(this.database.queries, { environmentId: await this.environmentId(caller, params) }, query);
  }

  async deploymentLogs(caller: Caller, deploymentId: string, query: QueryOf<'listDeploymentLogs'>): Promise<LogPage> {
    const { environmentId } = await this.openDeployment(caller, deploymentId);
    return readLogs(this.database.queries, { environmentId, deploymentId }, query);
  }

  async deployments(caller: Caller, projectId: string, query: QueryOf<'listDeployments'>): Promise<Page<Deployment>> {
    const db = this.database.queries;
    const project = await this.projects.open(caller, projectId);
    const environment =
      query.environment === undefined ? undefined : await getEnvironment(db, project, query.environment);
    const page = await listDeployments(db, { projectId, environmentId: environment?.id }, query);
    return { ...page, items: (await withHealth(db, page.items)).map((deployment) => shownTo(caller, deployment)) };
  }

  async deployment(caller: Caller, deploymentId: string): Promise<Deployment> {
    const [deployment] = await withHealth(this.database.queries, [await this.openDeployment(caller, deploymentId)]);
    return shownTo(caller, deployment as Deployment);
  }

  async openDeployment(caller: Caller, id: string): Promise<DeploymentRow> {
    return this.projects.openOwnerOf(caller, `The deployment ${id}`, await findDeployment(this.database.queries, id));
  }

  private async environmentId(caller: Caller, { projectId, environment }: ParamsOf<'listWorkers'>): Promise<string> {
    return (await getEnvironment(this.database.queries, await this.projects.open(caller, projectId), environment)).id;
  }
}

/** A token of one environment may see the deployments of the others, but not what their workers printed. */
function shownTo({ principal }: Caller, deployment: Deployment): Deployment {
  const { environment, error } = deployment;
  const isOwn = (principal.token?.environment ?? environment) === environment;
  return isOwn || error === null ? deployment : { ...deployment, error: { ...error, lastLogLines: [] } };
}
