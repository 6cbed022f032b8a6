import { Access } from '@berthage/access';
import { copyOf } from '@berthage/catalogue';
import { type FixReport, type FixRequest, formatResources, type Setup, setupDifferences } from '@berthage/contracts';
import {
  type ChangeRequest,
  chooseSize,
  environmentIn,
  type EnvironmentState,
  loadProjectState,
  type ProjectState,
  requireManaged,
} from '@berthage/deployments';
import { Problem, type Queries } from '@berthage/platform';
import { Projects, scopeOf } from '@berthage/projects';
import {
  findFix,
  type FixRecord,
  FixRetries,
  hasStaleWorkers,
  type IncidentRow,
  Incidents,
  presentSetup,
  progressOf,
  remedyOfIncident,
  runsFailedBy,
  saveFix,
} from '@berthage/recovery';
import { Injectable } from '@nestjs/common';
import { audited, Setups } from './setups.service';

interface FixOutcome {
  report: FixReport;
  etag: string | undefined;
}

/** Applies an incident's fix. If a rollout has to end first, the controller starts the retries when it has. */
@Injectable()
export class IncidentFixes {
  constructor(
    private readonly access: Access,
    private readonly projects: Projects,
    private readonly incidents: Incidents,
    private readonly setups: Setups,
    private readonly retries: FixRetries,
  ) {}

  async fix(
    request: Omit<ChangeRequest, 'projectId'>,
    incidentId: string,
    { size, repeatUnknown }: FixRequest,
  ): Promise<FixOutcome> {
    const { caller, dryRun = false } = request;
    const incident = await this.incidents.open(caller, incidentId);
    return this.projects.change<FixOutcome>(caller, incident, async (tx, project) => {
      const before = await loadProjectState(tx, project);
      const environment = before.environments.find(({ id }) => id === incident.environmentId);
      if (environment === undefined) throw Problem.notFound(`The environment of ${incidentId}`);

      const { setup, summary } = await chooseFix(tx, before, environment, incident, size);
      const changes = setup !== undefined && setupDifferences(presentSetup(before, environment), setup).length > 0;
      if (changes) await this.access.confirm(tx, caller, scopeOf(project), 'resize');
      const outcome =
        setup &&
        (await this.setups.applyLocked(tx, { ...request, projectId: project.id }, before, environment.name, setup));
      const change = changes && outcome ? outcome.report : null;

      const state = outcome?.state ?? before;
      const { rollingOut } = environmentIn(state, environment.name);
      const replacesWorkers = change?.changes.some((one) => one.replacesWorkers) ?? false;
      const earlier = await findFix(tx, incidentId);
      const fix: FixRecord = {
        incidentId,
        requestedBy: caller.principal.credentialId,
        requestedAt: new Date(),
        isWaiting: rollingOut !== null || replacesWorkers || (await hasStaleWorkers(tx, environment.id)),
        deploymentId: rollingOut?.id ?? null,
        memoryMib: rollingOut?.size.memoryMib ?? 0,
        repeatUnknown: repeatUnknown || (earlier?.isWaiting === true && earlier.repeatUnknown),
        // A retry that has failed too is tried again only if this fix changes the setup.
        retryIds: changes ? [] : (earlier?.retryIds ?? []),
        skipped: [],
        error: null,
      };
      const preview = {
        dryRun,
        summary,
        change,
        waitsForRollout: fix.isWaiting,
        ...(await this.retries.preview(tx, fix)),
      };
      const etag = outcome?.etag;
      if (dryRun) return { result: { report: { ...preview, progress: null }, etag }, audit: undefined };

      if (fix.isWaiting) await saveFix(tx, fix);
      const saved = fix.isWaiting ? fix : await this.retries.start(tx, state, fix);
      const progress = progressOf(saved, await runsFailedBy(tx, incidentId));
      const settings = change && audited(change);
      return {
        result: { report: { ...preview, progress }, etag },
        audit: {
          target: incidentId,
          before: settings?.before,
          after: { ...settings?.after, runs: preview.runIds, repeatUnknown },
        },
      };
    });
  }
}

/** The size that was asked for, or else the remedy. `setup` is undefined where Berthage does not run the workers. */
async function chooseFix(
  tx: Queries,
  state: ProjectState,
  environment: EnvironmentState,
  incident: IncidentRow,
  sizeName: string | undefined,
): Promise<{ setup: Setup | undefined; summary: string }> {
  if (sizeName !== undefined) {
    requireManaged(environment, 'SIZE_NOT_APPLICABLE');
    const present = presentSetup(state, environment);
    const size = copyOf(chooseSize(state.catalogue, sizeName, present.size.name));
    return {
      setup: { ...present, size },
      summary: `Run ${environment.name} on ${size.label} (${formatResources(size)}).`,
    };
  }
  const remedy = await remedyOfIncident(tx, state, incident);
  return {
    setup: environment.hosting === 'managed' ? (remedy?.setup ?? presentSetup(state, environment)) : undefined,
    summary: remedy?.summary ?? 'No setting would have prevented this, so the fix only retries the failed runs.',
  };
}
