import { actorIdOf, type Caller } from '@berthage/access';
import {
  fieldErrors,
  type Page,
  type PageQuery,
  type Secret,
  type SecretChange,
  SecretName,
} from '@berthage/contracts';
import { Database, Problem, pageOfList } from '@berthage/platform';
import { getEnvironment, Projects, Secrets } from '@berthage/projects';
import { Injectable } from '@nestjs/common';
import { Changes } from '../changes.service';

interface Where {
  projectId: string;
  environment?: string;
}

/** Secrets are stored in `projects`. Changing one is here, since it rolls the workers that get it. */
@Injectable()
export class SecretChanges {
  constructor(
    private readonly database: Database,
    private readonly projects: Projects,
    private readonly secrets: Secrets,
    private readonly changes: Changes,
  ) {}

  async list(caller: Caller, { projectId, environment }: Where, query: PageQuery): Promise<Page<Secret>> {
    const db = this.database.queries;
    const project = await this.projects.open(caller, projectId);
    const only = environment === undefined ? undefined : await getEnvironment(db, project, environment);
    const all = await this.secrets.list(db, projectId, only?.id);
    return pageOfList(
      all,
      query,
      (secret) => `${secret.name}-${secret.environment ?? ''}`,
      (secret) => secret,
    );
  }

  /** A null value deletes the secret. */
  set(caller: Caller, where: Where & { name: string }, value: string | null, restart: boolean): Promise<SecretChange> {
    const { projectId, name, environment = null } = where;
    const checked = SecretName.safeParse(name);
    if (!checked.success)
      throw Problem.invalid(...fieldErrors(checked.error).map((one) => ({ ...one, field: 'name' })));

    return this.projects.change(caller, projectId, async (tx, project) => {
      const environmentId = environment === null ? null : (await getEnvironment(tx, project, environment)).id;
      const place = { projectId, environmentId, name };
      const wasSet = await this.secrets.remove(tx, place);
      if (value !== null) await this.secrets.add(tx, place, value, actorIdOf(caller.principal));
      else if (!wasSet) throw Problem.notFound(`The secret ${name} of ${environment ?? 'the project'}`);

      const except = (await this.secrets.list(tx, projectId)).flatMap((secret) =>
        environment === null && secret.name === name ? (secret.environment ?? []) : [],
      );
      const changes = restart
        ? await this.changes.write(tx, caller, project, { kind: 'secrets', environment, except })
        : [];
      const deployments = changes.map(({ deploymentId }) => deploymentId);
      return {
        result: { name, environment, changes },
        audit: {
          target: name,
          before: { environment, isSet: wasSet },
          after: { environment, isSet: value !== null, deployments },
        },
      };
    });
  }
}
