import { actorIdOf, type Caller, requireAsExpected } from '@berthage/access';
import {
  environmentsOverriding,
  type FieldError,
  fieldErrors,
  newestSecret,
  type NewSecrets,
  type Page,
  type PageQuery,
  type Secret,
  type SecretChange,
  type SecretImport,
  SecretName,
  SecretValue,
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
  async set(
    caller: Caller,
    where: Where & { name: string },
    value: string | null,
    restart: boolean,
  ): Promise<SecretChange> {
    const { name } = where;
    const checked = SecretName.safeParse(name);
    if (!checked.success)
      throw Problem.invalid(...fieldErrors(checked.error).map((one) => ({ ...one, field: 'name' })));
    const { environment, changes } = await this.change(
      caller,
      where,
      value === null ? { delete: name } : { set: [{ name, value }] },
      restart,
    );
    return { name, environment, changes };
  }

  import(caller: Caller, where: Where, secrets: NewSecrets, restart: boolean): Promise<SecretImport> {
    const errors = errorsIn(secrets);
    if (errors.length > 0) throw Problem.invalid(...errors);
    return this.change(caller, where, { set: secrets }, restart);
  }

  /** One transaction and at most one rollout for each environment, however many secrets change. */
  private change(
    caller: Caller,
    { projectId, environment: only }: Where,
    wanted: { set: NewSecrets } | { delete: string },
    restart: boolean,
  ): Promise<SecretImport> {
    const environment = only ?? null;
    const isSet = 'set' in wanted;
    const names = isSet ? wanted.set.map(({ name }) => name) : [wanted.delete];

    return this.projects.change(caller, projectId, async (tx, project) => {
      const environmentId = environment === null ? null : (await getEnvironment(tx, project, environment)).id;
      const scope = { projectId, environmentId };
      if (caller.expected !== undefined) {
        const own = (await this.secrets.list(tx, projectId)).filter((secret) => secret.environment === environment);
        const newest = newestSecret(own, names) ?? null;
        const name = newest?.name ?? names.join(', ');
        requireAsExpected(caller, `the secret ${name} of ${environment ?? 'the project'}`, newest);
      }
      const replaced = await this.secrets.remove(tx, scope, names);
      if (isSet) await this.secrets.add(tx, scope, wanted.set, actorIdOf(caller.principal));
      else if (replaced.length === 0)
        throw Problem.notFound(`The secret ${wanted.delete} of ${environment ?? 'the project'}`);

      const except = environment === null ? environmentsOverriding(names, await this.secrets.list(tx, projectId)) : [];
      const changes = restart
        ? await this.changes.write(tx, caller, project, { kind: 'secrets', environment, except })
        : [];
      const deployments = changes.map(({ deploymentId }) => deploymentId);
      return {
        result: { names, environment, changes },
        audit: names.map((name) => ({
          target: name,
          before: { environment, isSet: replaced.includes(name) },
          after: { environment, isSet, deployments },
        })),
      };
    });
  }
}

/** All that is wrong with these secrets, each under its own name. */
function errorsIn(secrets: NewSecrets): FieldError[] {
  return secrets.flatMap(({ name, value }, at) => {
    const isRepeated = secrets.findIndex((other) => other.name === name) < at;
    const messages = [
      ...(SecretName.safeParse(name).error?.issues ?? []).map(({ message }) => `the name ${message}`),
      ...(SecretValue.safeParse(value).error?.issues ?? []).map(({ code, message }) =>
        code === 'too_big' ? 'the value is larger than the limit of 64 KiB' : `the value ${message}`,
      ),
      ...(isRepeated ? ['is given more than once'] : []),
    ];
    return messages.map((message) => ({ field: name.slice(0, 200), message }));
  });
}
