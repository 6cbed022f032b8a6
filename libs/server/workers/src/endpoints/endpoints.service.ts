import type { Caller } from '@berthage/access';
import type { EndpointRequest, ParamsOf, ServerlessEndpoint } from '@berthage/contracts';
import { Database, Jobs, newSigningSecret, Outbound, Problem, type Queries, type Rows } from '@berthage/platform';
import { getEnvironment, type ProjectRecord, Projects, Vault } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { findLastExitedWorker } from '../worker-lists.store';
import { deleteEndpoint, findEndpoint, saveEndpoint } from './endpoints.store';

const DEFAULT_TIMEOUT_MS = 300_000;

type Target = ParamsOf<'getEndpoint'>;

/** The address that a serverless environment's runs are sent to, and the secret that signs those calls. */
@Injectable()
export class Endpoints {
  constructor(
    private readonly database: Database,
    private readonly projects: Projects,
    private readonly vault: Vault,
    private readonly outbound: Outbound,
    private readonly jobs: Jobs,
  ) {}

  async get(caller: Caller, { projectId, environment }: Target): Promise<ServerlessEndpoint> {
    const db = this.database.queries;
    const environmentId = await serverlessId(db, await this.projects.open(caller, projectId), environment);
    const endpoint = await findEndpoint(db, environmentId);
    if (endpoint === null) throw Problem.notFound(`The endpoint of ${environment}`);

    const last = await findLastExitedWorker(db, environmentId, endpoint.updatedAt);
    const failed = last?.exit &&
      last.exitedAt &&
      last.exit.verdict !== 'planned' && { at: last.exitedAt.toISOString(), evidence: last.exit.evidence };
    return { ...toEndpoint(endpoint), lastFailure: failed || null };
  }

  set(caller: Caller, { projectId, environment }: Target, request: EndpointRequest): Promise<ServerlessEndpoint> {
    return this.projects.change(caller, projectId, async (tx, project) => {
      const environmentId = await serverlessId(tx, project, environment);
      this.outbound.requireUsable(request.url);
      const before = await findEndpoint(tx, environmentId);
      const kept = request.rotateSecret ? undefined : before?.sealedSecret;
      const signingSecret = newSigningSecret();
      const endpoint = await saveEndpoint(tx, environmentId, {
        url: request.url,
        timeoutMs: request.timeoutMs ?? before?.timeoutMs ?? DEFAULT_TIMEOUT_MS,
        sealedSecret: kept ?? (await this.vault.seal(tx, projectId, environmentId, signingSecret)),
      });
      this.jobs.enqueueAfterCommit(tx, 'reconcile-environment', environmentId);
      return {
        result: { ...toEndpoint(endpoint), signingSecret: kept ? null : signingSecret },
        audit: {
          target: environment,
          before: before && audited(before),
          after: { ...audited(endpoint), newSecret: !kept },
        },
      };
    });
  }

  async clear(caller: Caller, { projectId, environment }: Target): Promise<void> {
    await this.projects.change(caller, projectId, async (tx, project) => {
      await deleteEndpoint(tx, await serverlessId(tx, project, environment));
      return { result: null, audit: { target: environment } };
    });
  }
}

async function serverlessId(db: Queries, project: ProjectRecord, name: string): Promise<string> {
  const { id, hosting } = await getEnvironment(db, project, name);
  if (hosting === 'serverless') return id;
  throw new Problem('INVALID_STATE', `${name} is not serverless, so it has no endpoint.`, {
    fixes: [{ command: 'berthage env create NAME --hosting serverless', description: 'creates one that is' }],
  });
}

function audited({ url, timeoutMs }: Rows.Endpoint): object {
  return { origin: new URL(url).origin, timeoutMs };
}

function toEndpoint({ url, timeoutMs, updatedAt }: Rows.Endpoint): ServerlessEndpoint {
  return { url, timeoutMs, signingSecret: null, lastFailure: null, updatedAt: updatedAt.toISOString() };
}
